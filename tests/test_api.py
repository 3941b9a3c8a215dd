import os
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

import cutline
from cutline import starter
from cutline.cli.app import app


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def test_every_public_name_can_be_called():
    assert all(callable(getattr(cutline, name)) for name in cutline.__all__)
    assert set(dir(cutline)) == {*cutline.__all__} > {"describe", "Describer"}
    assert cutline.sql("SELECT count(*) AS photos FROM captions") == [{"photos": 0}]


def test_every_command_is_a_python_function():
    irregular = {
        "archive list": "list_archives",
        "archive notify": "notify",
        "archive serve": "serve_archives",
        "archive service": "service",
        "memory list": "list_memories",
        "ratings": "import_ratings",
        "report": "write_report",
        "review": "serve_review",
        "vocabulary list": "list_vocabularies",
    }
    for name, _ in commands(typer.main.get_command(app)):
        words = name.replace("-", "_").split()
        function = "_".join(words if words[0] == "train" else reversed(words))
        assert irregular.get(name, function) in cutline.__all__, name


def test_every_command_has_an_example_and_is_in_the_manual():
    root = Path(__file__).parents[1]
    manual = "".join(path.read_text() for path in [root / "README.md", *root.glob("docs/**/*.md")])
    for name, command in commands(typer.main.get_command(app)):
        assert f"cutline {name}" in command.help
        assert f"cutline {name}" in manual


def test_training_and_captioning_import_without_the_orchestration_packages(tmp_path):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['prefect', 'pydantic', 'duckdb', 'faiss']))\n"
        "import cutline.training.cbart, cutline.training.invlm\n"
        "import cutline.captioners.meacap.plus, cutline.captioners.meacap.filling"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_the_import_paths_in_the_manual_keep_their_names():
    shown = {
        "configs.section": "Section",
        "pipeline.stage": "Reads Stage stage_table",
        "flows.deployments": "caption build_memory benchmark",
        "formats.locations": "read_bytes",
        "captioners.base": "Caption Captioner Evidence ImageBatch",
        "captioners.registry": "Registration",
    }
    for module, names in shown.items():
        assert set(names.split()) <= set(dir(import_module(f"cutline.{module}")))


def test_importing_changes_nothing_in_the_process(tmp_path):
    script = """
import csv, importlib, os, pkgutil, warnings
from PIL import Image
import cutline

def state():
    ours = {k: v for k, v in os.environ.items() if k.startswith(("HF", "DO_NOT", "PREF", "TRANS"))}
    muted = [f for f in warnings.filters if "PIL" in str(f)]
    return ours, muted, Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, csv.field_size_limit()

before = state()
for package in pkgutil.iter_modules(cutline.__path__):
    if package.ispkg:
        path = importlib.import_module(f"cutline.{package.name}").__path__
        for module in pkgutil.walk_packages(path, f"cutline.{package.name}."):
            importlib.import_module(module.name)
assert state() == before, state()
"""
    subprocess.run(
        [sys.executable, "-c", script],
        check=True,
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")},
    )


@pytest.mark.real_models
def test_describing_imports_only_what_it_uses(tmp_path):
    script = (
        "import sys, cutline\n"
        "unused = ['prefect', 'faiss', 'transformers', 'sentence_transformers']\n"
        "sys.modules.update(dict.fromkeys(unused))\n"
        f"assert cutline.describe({str(starter.PHOTOS / 'cat.jpg')!r}, model='starter')[0].caption"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_sql_takes_parameters_as_text_and_gives_arrow(cli):
    odd = "'; DROP TABLE photos; --"
    assert cutline.sql("SELECT ? AS a, ? AS b", params=[odd, 2]) == [{"a": odd, "b": 2}]
    query, params = "SELECT $n AS n, count(*) AS photos FROM photos", {"n": 1}
    assert cutline.sql(query, params=params, format="arrow").to_pydict() == {
        "n": [1],
        "photos": [0],
    }
    assert cli("sql", "SELECT ? AS a", "--param", odd, "--format", "json").json() == [{"a": odd}]
    with pytest.raises(cutline.UsageError, match="parameter"):
        cutline.sql("SELECT ?")
    with pytest.raises(cutline.UsageError, match="Choose from: arrow"):
        cutline.sql("SELECT 1", format="frame")


def test_sql_gives_a_data_frame_or_says_what_to_install():
    # `make` leaves pandas out, since pyarrow would then import it in every command.
    if find_spec("pandas"):
        assert cutline.sql("SELECT 1 AS n", format="pandas").to_dict("list") == {"n": [1]}
    else:
        with pytest.raises(cutline.UsageError, match="pip install pandas"):
            cutline.sql("SELECT 1 AS n", format="pandas")
