"""`cutline review`, `cutline decide`, `cutline replace` and `cutline catalogue`."""

from pathlib import Path
from typing import Annotated

import typer

import cutline
from cutline.errors import UsageError
from cutline.progress import notice

from . import results
from .export import StatusOption, UnderOption
from .options import WorkspaceOption

app, catalogue = typer.Typer(), typer.Typer()

_LONE_PHOTOS = _EXAMPLES = 10

AuthorOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Who decides. Default: $CUTLINE_AUTHOR, else your login."),
]
PortOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, max=65535, help="Default: 8642, or any if that is taken."),
]
BrowserOption = Annotated[bool, typer.Option(help="Open the page in your browser.")]
PhotoColumnOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column that names each row's photo.")
]
NamingOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="FIELD=NAME", help="The column of `file`, or of `folder`."),
]
CatalogueArgument = Annotated[
    Path, typer.Argument(help="A CSV, TSV, XLSX, ODS, JSON, JSON Lines or Parquet file.")
]


@app.command()
def review(
    port: PortOption = None,
    browser: BrowserOption = True,
    author: AuthorOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Approve, correct or reject captions in a local web app.

    Example: cutline review --port 8000 --no-browser
    """
    cutline.serve_review(port, browser=browser, author=author, workspace=workspace)


@app.command()
def decide(
    photos: Annotated[
        list[str] | None,
        typer.Argument(
            help="Captioned photos, or folders. In a folder, what people wrote or decided stays."
        ),
    ] = None,
    caption: Annotated[str | None, typer.Option(metavar="TEXT", help="The right caption.")] = None,
    approve: Annotated[
        bool, typer.Option("--approve", help="The caption is right, and its alt text.")
    ] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Export no caption.")] = False,
    alt_text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The right alt text. The caption stays.")
    ] = None,
    approve_alt_text: Annotated[
        bool, typer.Option("--approve-alt-text", help="The alt text is right.")
    ] = False,
    reject_alt_text: Annotated[
        bool, typer.Option("--reject-alt-text", help="Export no alt text.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back the last decision on a photo, or in a folder.")
    ] = False,
    add_keyword: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="Add a keyword.")
    ] = None,
    remove_keyword: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="Remove a keyword.")
    ] = None,
    duplicates: Annotated[
        bool,
        typer.Option("--duplicates", help="Also for its duplicates that have no person's text."),
    ] = False,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the decisions from a table instead.")
    ] = None,
    under: UnderOption = None,
    column: NamingOption = None,
    photo_column: PhotoColumnOption = None,
    author: AuthorOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Approve, correct or reject captions or alt text, or import a table of such decisions.

    Example: cutline decide mine.jpg --caption "A mine headframe." --add-keyword headframes
    """
    if table is None:
        made = cutline.decide(
            photos or (),
            caption=caption,
            approve=approve,
            reject=reject,
            alt_text=alt_text,
            approve_alt_text=approve_alt_text,
            reject_alt_text=reject_alt_text,
            undo=undo,
            add_keywords=add_keyword or (),
            remove_keywords=remove_keyword or (),
            duplicates=duplicates,
            author=author,
            workspace=workspace,
        )
        notice(f"{len(made):,} recorded.")
        return
    verdicts = (caption, approve, reject, alt_text, approve_alt_text, reject_alt_text)
    if any((photos, *verdicts, undo, add_keyword, remove_keyword, duplicates)):
        raise UsageError("--table holds the photos and the decisions. Give no others beside it.")
    done = cutline.import_decisions(
        table,
        under=under,
        columns=_choices(column),
        photo_column=photo_column,
        author=author,
        workspace=workspace,
    )
    _print_columns({"file": done.file_columns})
    _print_lone(done.lone_rows, [])
    if done.conflicts:
        results.print_table(("not applied", "conflict"), iter(done.conflicts.items()))
    left = {"rows without a photo": done.lone_rows, "in conflict": done.conflicts}
    rest = "".join(f", {len(rows):,} {what}" for what, rows in left.items() if rows)
    notice(f"{len(done.recorded):,} recorded, {done.unchanged:,} unchanged{rest}.")
    if rest:
        raise typer.Exit(3)


@app.command()
def replace(
    old: Annotated[str | None, typer.Argument(help="Whole words, in any letter case.")] = None,
    new: Annotated[str | None, typer.Argument(help='With --keyword, "" drops it.')] = None,
    keyword: Annotated[
        bool, typer.Option("--keyword", help="Change a keyword, and not the captions.")
    ] = False,
    under: UnderOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List every change, and make none.")
    ] = False,
    list_: Annotated[bool, typer.Option("--list", help="List the rules that stand.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Withdraw the last rule.")] = False,
    rule: Annotated[
        int | None, typer.Option(metavar="N", help="With --undo, this rule instead.")
    ] = None,
    author: AuthorOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Mend a repeated mistake in the machine's captions or keywords, now and in later runs.

    What people wrote or approved stays, and nothing is marked as reviewed.

    Example: cutline replace tintype photograph --under /mnt/archive/portraits --dry-run
    """
    is_plain = old is None and under is None and not (keyword or dry_run)
    if list_ and is_plain and not undo and rule is None:
        rules = cutline.list_replacements(workspace=workspace)
        results.print_table(("rule", "changes"), ((one.rule, str(one)) for one in rules))
        return
    if undo and is_plain and not list_:
        undone = cutline.undo_replacement(rule, author=author, workspace=workspace)
        notice(f"Rule {undone.rule} is undone: {undone}. What was approved meanwhile stays.")
        return
    if old is None or new is None or list_ or undo or rule is not None:
        raise UsageError("Give OLD and NEW, or --list alone, or --undo with at most --rule N.")
    done = cutline.replace(
        old, new, keyword=keyword, under=under, dry_run=dry_run, author=author, workspace=workspace
    )
    if rows := [(path, *texts) for path, texts in done.changes.items()]:
        results.print_table(
            ("photo", "before", "after"), iter(rows[: None if dry_run else _EXAMPLES])
        )
    cut = f", of which {_EXAMPLES} are shown" if len(rows) > _EXAMPLES and not dry_run else ""
    notice(f"{len(rows):,} photos {'would change' if dry_run else 'changed'}{cut}.")
    if done.kept:
        notice(f"{done.kept:,} more keep what people wrote or decided.")
    if done.offered:
        notice(f"{done.offered:,} stay rejected, and the queue offers their new captions.")
    if dry_run:
        notice("This was a dry run: nothing was stored.")
    else:
        number = done.rule.rule
        notice(f"Rule {number} holds for later runs. Undo: cutline replace --undo --rule {number}")


@catalogue.command("import")
def import_(
    file: CatalogueArgument,
    under: UnderOption = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME",
            help="The column of file, folder, description, title, place, date, subject, keywords, "
            "id, parent or level. Repeat it for more; leave NAME out for none.",
        ),
    ] = None,
    photo_column: PhotoColumnOption = None,
    description_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that describes each photo.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the join, and store nothing.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Join a catalogue to the photos, and list the rows and photos that have no partner.

    Example: cutline catalogue import catalogue.xlsx --under /mnt/archive/postcards
    """
    from cutline.storage.runs import counted

    done = cutline.import_catalogue(
        file,
        under=under,
        columns=_choices(column),
        photo_column=photo_column,
        description_column=description_column,
        dry_run=dry_run,
        workspace=workspace,
    )
    if dry_run and done.joined:
        names = ("row", "title", "date", "place", "keywords", "description")
        rows = ((path, *(own[name] for name in names)) for path, own in done.joined.items())
        results.print_table(("photo", *names), rows)
    _print_lone(done.lone_rows, done.lone_photos)
    _print_columns(done.columns)
    if done.photos:
        notice(
            f"{counted(done.photos, 'photo')} joined, {done.described:,} of them with a "
            f"description. Without a partner: {counted(len(done.lone_rows), 'row')} and "
            f"{counted(len(done.lone_photos), 'photo')}."
        )
    if done.waiting:
        notice(f"{counted(done.waiting, 'row')} will wait, until a run finds the photos.")
    if done.withdrawn:
        notice(f"{done.withdrawn:,} photos are no longer in it, and lose their earlier rows.")
    if dry_run:
        notice("This was a dry run: nothing was stored.")


@catalogue.command()
def fill(
    file: CatalogueArgument,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the filled table.")],
    into: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[FIELD=]COLUMN",
            help="Also fill this column's empty cells, with the field caption or alt_text. "
            "Default: alt_text if the column is named for it, else caption. Repeat it for both.",
        ),
    ] = None,
    status: StatusOption = None,
    under: UnderOption = None,
    column: NamingOption = None,
    photo_column: PhotoColumnOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Give a catalogue back with each photo's caption, alt text and keywords in new columns.

    Example: cutline catalogue fill catalogue.csv --output filled.csv --into description
    """
    done = cutline.fill_catalogue(
        file,
        output,
        into=into,
        status=status,
        under=under,
        columns=_choices(column),
        photo_column=photo_column,
        workspace=workspace,
    )
    _print_lone(done.lone_rows, [])
    _print_columns({"file": done.file_columns})
    cells = {field: f", {n:,} of them in {name}" for field, (name, n) in done.into.items()}
    replaced = f" {output} was replaced." if done.replaced else ""
    notice(
        f"{done.captions:,} captions written{cells.get('caption', '')}; "
        f"{done.alt_texts:,} alt texts{cells.get('alt_text', '')}; "
        f"{len(done.lone_rows):,} rows have no photo.{replaced}"
    )


@catalogue.command()
def forget(file: CatalogueArgument, workspace: WorkspaceOption = None) -> None:
    """Withdraw all that was imported from a catalogue.

    Example: cutline catalogue forget wrong.csv
    """
    cutline.forget_catalogue(file, workspace=workspace)
    notice(f"What {file} said no longer counts.")


def _choices(options: list[str] | None) -> dict[str, list[str]]:
    choices: dict[str, list[str]] = {}
    for option in options or ():
        field, is_pair, name = option.partition("=")
        if not is_pair:
            raise UsageError(f"--column {option} names no field. Write it as in file={option}.")
        choices.setdefault(field.strip().lower(), []).append(name.strip())
    return choices


def _print_columns(columns: dict[str, list[str]]) -> None:
    taken = (f"{field} from {', '.join(map(repr, names))}" for field, names in columns.items())
    notice(f"Columns: {'; '.join(taken)}.")


def _print_lone(rows: dict[str, str], photos: list[str]) -> None:
    """A catalogue of one box leaves the rest of the archive without a partner, so few are shown."""
    if notes := [*rows.items(), *(("photo", path) for path in photos[:_LONE_PHOTOS])]:
        results.print_table(("no partner", "detail"), iter(notes))
    if len(photos) > _LONE_PHOTOS:
        notice(
            f"And {len(photos) - _LONE_PHOTOS:,} more photos. To list all that have no row: "
            'cutline sql "SELECT path FROM photos ANTI JOIN catalogue USING (path)"'
        )
