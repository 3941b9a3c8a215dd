"""Rules that mend a repeated mistake of the machine's. The views apply them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pyarrow as pa

from cutline.archive.items import people_lock
from cutline.archive.moving import moved_path
from cutline.archive.sources import Source, under_label
from cutline.errors import UsageError
from cutline.language.fluency import with_article_for
from cutline.storage.database import query
from cutline.storage.runs import now
from cutline.storage.schema.people import REPLACEMENTS
from cutline.storage.tables import new_entries
from cutline.storage.workspace import Workspace

from . import log

_WORD = re.compile(r"[\w\xc0-\u1fff]+(?:-[\w\xc0-\u1fff]+)*", re.ASCII)
_LATEST = """SELECT * EXCLUDE (shard) FROM raw.replacements
QUALIFY row_number() OVER (PARTITION BY rule ORDER BY entry DESC) = 1 ORDER BY rule"""
_ANY_PHOTO = "SELECT path FROM raw.images WHERE raw.lies_in(path, $folders) LIMIT 1"
# A new rule comes last, so it works on what the views show now.
_CAPTIONS = """WITH tried AS MATERIALIZED (
    SELECT path, machine_caption AS before,
        raw.replaced_words(machine_caption, path, rules) AS after,
        source = 'machine' OR flag = 'new caption' AND shown = machine_caption
            OR is_note AND alt_status = 'unreviewed' AND alt_caption = machine_caption AS is_shown,
        status = 'rejected' AND flag IS NULL AS is_rejected
    FROM raw.reviewed, raw.rule_list('asked', false)
)
FROM tried WHERE after <> before ORDER BY path"""
_KEYWORDS = """WITH tried AS MATERIALIZED (
    SELECT path, term AS before, raw.replaced_term(term, path, wrong_terms, rules) AS after,
        is_open AND NOT list_contains(theirs, lower(term)) AS is_shown, false AS is_rejected
    FROM (
        SELECT path, unnest(machine_keywords) AS term,
            coalesce(action, 'reject') = 'reject' AS is_open,
            list_concat([lower(one) FOR one IN own_keywords], removed, []) AS theirs
        FROM raw.reviewed
    ), raw.rule_list('asked', true)
)
FROM tried WHERE after <> before ORDER BY path"""


@dataclass(frozen=True)
class Rule:
    """A row of the view `replacements`."""

    rule: int
    old: str
    new: str
    is_keyword: bool
    folders: list[str]

    def __str__(self) -> str:
        where = f" in {', '.join(self.folders)}" if all(self.folders) else ""
        kind = "the keyword " * self.is_keyword
        return f'{kind}"{self.old}" to ' + (f'"{self.new}"' if self.new else "nothing") + where


@dataclass(frozen=True)
class Replaced:
    rule: Rule
    changes: dict[str, tuple[str, str]]
    """By photo, the machine's caption or keyword before and after."""
    kept: int
    """How many more photos had it from the machine, and keep what people wrote or decided."""
    offered: int
    """How many rejected photos return to the queue, since the machine's caption is now another."""


def replace(
    old: str,
    new: str,
    *,
    keyword: bool = False,
    under: str | Path | None = None,
    dry_run: bool = False,
    author: str | None = None,
    workspace: str | Path | None = None,
) -> Replaced:
    """Change whole words in the machine's captions, or one of its keywords, now and in later runs.

    A keyword that is replaced by nothing is dropped.
    """
    old, new = _checked(old, new, keyword)
    home, folders = Workspace.open(workspace), [under_label(under)]
    if under is not None and not (str(under) and query(home, _ANY_PHOTO, {"folders": folders})):
        raise UsageError(f"No captioned photo lies in the folder {under}. Check its spelling.")
    with people_lock(home):
        earlier = query(home, _LATEST).to_pylist()
        number = max((one["rule"] for one in earlier), default=0) + 1
        rule = Rule(number, old, new, keyword, folders)
        row = vars(rule) | {"forms": [] if keyword else _forms(old, new), "undone": False}
        asked = pa.Table.from_pylist([row], REPLACEMENTS.schema)
        found = query(home, _KEYWORDS if keyword else _CAPTIONS, asked=asked).to_pylist()
        same = [one for one in _standing(earlier) if str(one) == str(rule)]
        if same and not found:  # It was asked for twice.
            return Replaced(same[-1], {}, 0, 0)
        if not dry_run:
            _append(home, [row | _signature(author)], earlier)
    changes = {one["path"]: (one["before"], one["after"]) for one in found if one["is_shown"]}
    offered = sum(one["is_rejected"] and not one["is_shown"] for one in found)
    return Replaced(rule, changes, len(found) - len(changes) - offered, offered)


def list_replacements(*, workspace: str | Path | None = None) -> list[Rule]:
    """List the rules of `replace` that stand, in the order in which they apply."""
    return _standing(query(Workspace.open(workspace), _LATEST).to_pylist())


def undo_replacement(
    rule: int | None = None, *, author: str | None = None, workspace: str | Path | None = None
) -> Rule:
    """Withdraw a rule of `replace`, by default the last. What people approved meanwhile stays."""
    home = Workspace.open(workspace)
    with people_lock(home):
        earlier = query(home, _LATEST).to_pylist()
        if not (found := [r for r in earlier if not r["undone"] and rule in (None, r["rule"])]):
            which = "" if rule is None else f" {rule}"
            raise UsageError(f"There is no rule{which} to undo. See `cutline replace --list`.")
        _append(home, [found[-1] | {"undone": True} | _signature(author)], earlier)
    return _standing(found)[-1]


def move_replacements(home: Workspace, old: str, new: str) -> None:
    """Let the rules that held for photos in `old` hold for them in `new`."""

    def covers(folder: str, path: str) -> bool:
        return not folder or Source("folder", folder).covers(path)

    def moved(folder: str) -> list[str]:
        if covers(old, new) and covers(new, folder):  # What lies in the inner folder has not moved.
            return [folder]
        if covers(old, folder):
            return [moved_path(folder, old, new)]
        return [folder, new] if covers(folder, old) and not covers(folder, new) else [folder]

    with people_lock(home):
        earlier = query(home, _LATEST).to_pylist()
        rows = [
            row | {"folders": sorted({there for one in row["folders"] for there in moved(one)})}
            for row in earlier
        ]
        _append(home, [row for row in rows if row not in earlier], earlier)


def _checked(old: str, new: str, keyword: bool) -> tuple[str, str]:
    if not any(map(str.isalnum, old)):
        raise UsageError("Name the words to replace, as in: cutline replace tintype photograph")
    if not (keyword or new.strip()):
        raise UsageError(
            "Words cannot be replaced by nothing. Take in a word beside them, as in: "
            'cutline replace "old barn" barn'
        )
    check = log.checked_keyword if keyword else log.checked_caption
    old, new = check(old), check(new) if new.strip() else ""
    if old == new:
        raise UsageError(f'"{old}" would stay as it is. Give the wrong words, then the right.')
    return old, new


def _forms(old: str, new: str) -> list[tuple[str, str]]:
    """Each way in which `old` may be written, and what it becomes, in the order to try them.

    What is put in has no marks, so no later form finds it. A caption begins with ". ".
    """
    lower = new[0].lower() + new[1:] if old.istitle() and new.istitle() and " " not in new else new
    spellings = {old.upper(): new.upper()}
    spellings |= dict.fromkeys((old.title(), _capitalised(old), old.capitalize()), new)
    spellings |= {old.lower(): lower, old: new}
    forms = {}
    if _marked(old.lower()) in _marked(new.lower()) and old.lower() != new.lower():
        # "dog" to "big dog" must leave a big dog as it is.
        forms = {own: own for own in (new, lower, new.lower(), _capitalised(new), new.upper())}
    for spelled, other in spellings.items():
        for article in ("a", "an", "A", "An", "AN") if _WORD.match(old) else ():
            if (needed := with_article_for(article, lower)).lower() != article.lower():
                needed = needed.upper() if (article + spelled).isupper() else needed
                forms[f"{article} {spelled}"] = f"{needed} {other}"
        if spelled[0].isupper():
            forms[f". {spelled}"] = f". {_capitalised(other)}"
        forms[spelled] = other
    return [(_marked(before), after) for before, after in forms.items()]


def _marked(text: str) -> str:
    return _WORD.sub("\x01\\g<0>\x01", text)


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _standing(rows: Sequence[dict[str, Any]]) -> list[Rule]:
    return [Rule(*(row[one.name] for one in fields(Rule))) for row in rows if not row["undone"]]


def _signature(author: str | None) -> dict[str, object]:
    return {"author": log.author_or_user(author), "decided_at": now()}


def _append(
    home: Workspace, rows: Sequence[dict[str, Any]], earlier: Sequence[dict[str, Any]]
) -> None:
    entries = new_entries(len(rows), max((one["entry"] for one in earlier), default=""))
    REPLACEMENTS.append(home, [row | {"entry": e} for row, e in zip(rows, entries, strict=True)])
