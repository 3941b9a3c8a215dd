"""The manual holds: its tutorial and examples run, and its links and reference are current."""

import csv
import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import typer
from benchmarked import benchmarked
from PIL import Image
from unorchestrated import without_prefect

import cutline
from cutline.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/**/*.md", "cutline/starter/**/*.md")
    for path in ROOT.glob(pattern)
}
CUTLINE = typer.main.get_command(app)
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def blocks(text, language):
    return [body for found, body in FENCED.findall(text) if found == language]


def command_lines(script):
    """Yield the arguments of each call of `cutline`, up to any pipe, redirection or comment."""
    for start in re.finditer(r"^ *(?:\$ |\w+=\S+ )*(?:[\w./]*/)?cutline ", script, re.MULTILINE):
        lexer = shlex.shlex(script[start.end() :].replace("\\\n", " "), None, True, "|&;<>\n")
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " ", True, ""
        arguments = []
        while (word := lexer.get_token()) is not None and not re.match(r"[#|&;<>\n]+$", word):
            arguments.append(word)
        yield arguments


def parse(arguments):
    command, rest = CUTLINE, list(arguments)
    while hasattr(command, "commands") and not rest[0].startswith("-"):
        command = command.commands[rest.pop(0)]
    if not {"--help", "--version"} & set(rest):
        command.make_context("cutline", rest)


SCRIPTS = {page: "".join(blocks(text, "sh")) for page, text in PAGES.items()}
LINES = [(page, line) for page, script in SCRIPTS.items() for line in command_lines(script)]


def test_each_command_line_parses():
    faults = []
    for page, arguments in LINES:
        try:
            parse(arguments)
        except Exception as error:
            faults.append(f"{page}: cutline {shlex.join(arguments)}: {error!r}")
    assert len(LINES) > 50 and faults == []
    with pytest.raises(Exception, match="min-scor"):
        parse(next(command_lines("cutline export csv \\\n --min-scor 1 > a.csv")))


@pytest.mark.slow
def test_each_query_runs_and_those_that_are_offered_as_useful_find_something():
    home = benchmarked().home
    for query in (max(line, key=len) for _, line in LINES if line[0] == "sql"):
        cutline.sql(query, workspace=home)
    useful = [query for text in PAGES.values() for query in blocks(text, "sql")]
    assert len(useful) >= 4
    for query in useful:
        rows = cutline.sql(query, workspace=home)
        assert rows and all(any(row[c] is not None for row in rows) for c in rows[0]), query


def anchors(page):
    """Those that GitHub gives its headings."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def test_each_link_resolves():
    links = [
        (page, target, anchor)
        for page, text in PAGES.items()
        for target, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', text)
    ]
    broken = [
        (page, target, anchor)
        for page, target, anchor in links
        if not resolves((ROOT / page).parent / target if target else ROOT / page, anchor)
    ]
    assert len(links) > 50 and broken == []


def test_each_page_that_the_code_names_exists():
    folders = ("cutline", "configs", "flows", "storage", "tasks", "benchmarks", "scripts")
    files = [ROOT / "prefect.yaml", *(f for name in folders for f in (ROOT / name).rglob("*.*"))]
    named = [
        (file.name, page, anchor)
        for file in files
        if file.suffix in (".py", ".sql", ".yaml", ".txt", ".html")
        for page, anchor in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text("utf-8"))
    ]
    assert named and [one for one in named if not resolves(ROOT / one[1], one[2])] == []


def test_the_generated_reference_is_current_and_explains_every_row():
    pages = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert pages and stale == [], "Run `make docs`."
    assert re.findall(r"(?m)^.*\|  \|$", "".join(pages.values())) == []


def test_the_plug_ins_of_the_architecture_page_run(echo, sql, tmp_path, monkeypatch):
    page = PAGES["docs/architecture.md"]
    (tmp_path / "my_package.py").write_text("".join(blocks(page, "python")))
    (info := tmp_path / "my_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (declared,) = blocks(page, "toml")
    (info / "entry_points.txt").write_text(re.sub(r'project.entry-points.|"', "", declared))
    monkeypatch.syspath_prepend(tmp_path)
    without_prefect(monkeypatch)
    Image.new("RGB", (40, 80), (50, 50, 50)).save(photo := tmp_path / "tall.png")

    outcome = echo(photo, "--captioner", "mine", "--stage", "tone", "--set", "tone.gain=2")
    assert outcome.status == 0, outcome.err
    assert sql("SELECT caption, brightness FROM photos JOIN tones USING (path)") == [
        {"caption": "A tall picture.", "brightness": 100}
    ]


@contextmanager
def serving(arguments):
    """Run a command that serves until Ctrl-C, and yield the link that it prints."""
    command = [sys.executable, "-m", "cutline.cli", *arguments, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)


def follow(script, cli, monkeypatch):
    """Run a script's lines as a reader would. Return what each of Cutline's commands showed."""
    shown = {}
    for line in script.splitlines():
        program, *arguments = shlex.split(line)
        if program == "cd":
            monkeypatch.chdir(*arguments)
        elif program == "export":
            monkeypatch.setenv(*arguments[0].replace("$PWD", str(Path.cwd())).split("="))
        elif program != "cutline":
            subprocess.run(["bash", "-c", line], check=True)
        elif arguments[0] == "review":
            with serving(arguments) as link:
                shown["review"] = httpx.get(link, follow_redirects=True, trust_env=False).text
        else:
            outcome = cli(*arguments)
            assert outcome.status == 0, f"{line}\n{outcome.err}"
            shown[arguments[0]] = outcome.out
    return shown


def threshold(flag):
    (value,) = {line[line.index(flag) + 1] for _, line in LINES if flag in line}
    return value


@pytest.mark.real_models("HuggingFaceTB/SmolVLM-500M-Instruct")
def test_the_tutorial_gives_what_it_says(cli, tmp_path, monkeypatch):
    (tmp_path / "cutline").symlink_to(ROOT / "cutline")
    monkeypatch.chdir(tmp_path)
    shown = follow(SCRIPTS["docs/tutorial.md"], cli, monkeypatch)

    rows = cutline.sql("FROM photos ORDER BY confidence")
    photos = {Path(row["path"]).stem: row for row in rows}
    subjects = {
        "astronaut": "astronaut|space ?suit",
        "coffee": "cup",
        "coins": "coin",
        "galaxies": "galax|star",
    }
    for name, subject in subjects.items():
        assert re.search(subject, photos[name]["machine_caption"], re.IGNORECASE)
    assert "coffee.jpg" in shown["search"] and "drink" not in shown["sql"]
    assert rows[0]["machine_caption"] in shown["review"]

    reviewed = {
        "astronaut": photos["astronaut"]["machine_caption"],
        "coffee": "A cup of espresso on a saucer.",
    }
    with Path("captions.csv").open(encoding="utf-8-sig") as table:
        assert {Path(row["path"]).stem: row["caption"] for row in csv.DictReader(table)} == reviewed
    sidecars = {path.stem: path.read_text("utf-8") for path in Path("photos").glob("*.xmp")}
    assert sidecars.keys() == reviewed.keys() and "saucers" in sidecars["coffee"]
    assert all(caption in sidecars[name] for name, caption in reviewed.items())

    # The same captions show that the export guide's threshold parts true pairs from swapped ones.
    for row, other in zip(rows, rows[1:] + rows[:1], strict=True):
        Path(row["path"]).with_suffix(".txt").write_text(other["machine_caption"])
    assert cli("caption", "photos", "--stage", "score").status == 0
    least = float(threshold("--min-score"))
    scores = cutline.sql("SELECT original_score, machine_score FROM caption_scores")
    assert [row["original_score"] < least < row["machine_score"] for row in scores] == [True] * 4


@pytest.mark.real_models("HuggingFaceTB/SmolVLM-500M-Instruct")
def test_the_python_example_runs_in_a_notebook_without_widgets(tmp_path, prefect_env, monkeypatch):
    from jupyter_client.manager import start_new_kernel

    (tmp_path / "photos").mkdir()
    shutil.copy(ROOT / "cutline/starter/photos/coffee.jpg", tmp_path / "photos")
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    cells = [
        "import sys; sys.modules['ipywidgets'] = None",
        *blocks(PAGES["README.md"], "python"),
        "print(table['caption'][0])",
    ]
    manager, kernel = start_new_kernel(cwd=tmp_path, env=os.environ | prefect_env)
    shown = []
    try:
        for cell in cells:
            reply = kernel.execute_interactive(cell, timeout=600, output_hook=shown.append)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel()
    printed = "".join(one["content"].get("text", "") for one in shown)
    assert "cup" in printed
