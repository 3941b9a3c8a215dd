import subprocess
import sys
from pathlib import Path

import typer

import cutline
from cutline.cli.app import app


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def test_every_public_name_can_be_called():
    assert all(callable(getattr(cutline, name)) for name in cutline.__all__)
    assert cutline.sql("SELECT count(*) AS photos FROM captions") == [{"photos": 0}]


def test_every_command_has_an_example_and_is_in_the_manual():
    root = Path(__file__).parents[1]
    manual = "".join(path.read_text() for path in [root / "README.md", *root.glob("docs/*.md")])
    for name, command in commands(typer.main.get_command(app)):
        assert f"cutline {name}" in command.help
        assert f"cutline {name}" in manual


def test_training_and_captioning_import_without_the_orchestration_packages(tmp_path):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['prefect', 'pydantic', 'duckdb', 'faiss']))\n"
        "import cutline.training.cbart, cutline.training.invlm\n"
        "import cutline.captioners.meacap.plus, cutline.captioners.meacap.tf"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
