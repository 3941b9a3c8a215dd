"""`cutline sql`, and what the command line does around every command."""

import subprocess
import sys

import pytest

from cutline.storage.database import refresh

ODD = "SELECT 'a,\"b' || chr(27) || '[red]' AS t, 1.5 AS n, 'nan'::DOUBLE AS n, [1, NULL] AS l"


def test_each_format_keeps_every_value(cli):
    assert cli("sql", ODD, "--format", "json").json() == [
        {"t": 'a,"b\x1b[red]', "n": 1.5, "n_1": None, "l": [1, None]}
    ]
    assert (
        cli("sql", ODD, "--format", "csv").out == 't,n,n,l\n"a,""b\x1b[red]",1.5,nan,"[1, null]"\n'
    )
    assert cli("sql", ODD).out.splitlines()[2] == 'a,"b\\x1b[red]  1.5  nan  [1, null]'


def test_an_empty_workspace_has_the_views_and_is_not_created(sql, workspace):
    for view in ("captions", "run_captions", "failures", "runs", "evidence", "files"):
        assert sql(f"FROM {view}") == []
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    "query",
    [
        "DROP VIEW captions",
        "SELECT 1; DELETE FROM raw.runs",
        "COPY runs TO 'out.csv'",
        "COPY (PIVOT runs ON status) TO 'out.csv'",
        "/* why */ EXPLAIN ANALYZE COPY runs TO 'out.csv'",
        "ATTACH 'out.csv' AS other",
    ],
)
def test_nothing_can_be_written(cli, workspace, tmp_path, monkeypatch, query):
    refresh(workspace.create())
    monkeypatch.chdir(tmp_path)
    refused = cli("sql", query)
    assert refused.status == 2 and "only reads" in refused.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "query",
    [
        "-- é\nPIVOT (SELECT 1 AS a, 'x' AS b) ON b",
        "EXPLAIN FROM runs",
        "DESCRIBE runs",
        "SELECT now()",
    ],
)
def test_reading_statements_run(cli, workspace, query):
    refresh(workspace.create())
    assert cli("sql", "--format", "json", "--", query).json()


@pytest.mark.parametrize(
    ("query", "message"),
    [("FROM pictures", "Choose from: "), ("SELEC 1", "syntax error"), (" ", "query is empty")],
)
def test_a_bad_query_gets_a_short_message(cli, query, message):
    refused = cli("sql", query)
    assert refused.status == 2 and message in refused.err and refused.err.count("\n") <= 2


@pytest.mark.parametrize(
    ("marker", "message"), [('{"format": 99}', "Upgrade Cutline"), ("{", "is damaged")]
)
def test_a_newer_or_unreadable_format_is_refused(cli, workspace, marker, message):
    workspace.create().marker.write_text(marker)
    refused = cli("sql", "SELECT 1")
    assert refused.status == 1 and message in refused.err


def test_help_and_sql_import_neither_torch_nor_prefect():
    script = (
        "import sys; from cutline.cli.app import run; "
        "assert run(['--help']) == run(['sql', 'FROM captions']) == 0; "
        "assert not {'torch', 'prefect'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_ctrl_c_ends_a_long_query_without_a_traceback():
    script = (
        "import os, signal, sys, threading; from cutline.cli.app import run; "
        "run(['sql', 'SELECT 1']); "  # So that the signal cannot fall amid the imports.
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        "threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start(); "
        "sys.exit(run(['sql', 'SELECT count(*) FROM range(1e14::BIGINT) WHERE hash(range) = 1']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode in (130, -2) and b"Traceback" not in done.stderr
