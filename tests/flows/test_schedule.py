"""Deployments, on a real `prefect server start` with a real worker, all on loopback."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from archives import wait_for
from miniatures import write_photos
from typer.main import get_command

import cutline
from cutline.cli.app import app
from cutline.configs.choices import Choices
from cutline.errors import CutlineError
from cutline.flows.engine.display import name_run, publish
from cutline.flows.engine.runtime import connected, flow, turn
from cutline.formats.text_tables import TextTable
from cutline.progress import progress
from cutline.storage.runs import Run

HOLD = """
import sys
from cutline.flows.engine.runtime import Workspace, turn
with turn(Workspace.open(), "nightly", sys.argv[1], wait=False):
    print(flush=True), input()
"""
BIN, ROOT = Path(sys.executable).parent, Path(__file__).parents[2]


@contextmanager
def running(env, folder, *command):
    """Start a program in a process group of its own, and end that group afterwards."""
    with (folder / f"{command[1]}.log").open("ab") as log:
        words = [BIN / command[0], *map(str, command[1:])]
        options = {"stdout": log, "stderr": log, "start_new_session": True}
        process = subprocess.Popen(words, env=os.environ | env, cwd=folder, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print((folder / f"{command[1]}.log").read_text()[-3000:])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefect")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }
    command = ("prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui")
    with (
        running(env, folder, *command, "--analytics-off"),
        httpx.Client(base_url=env["PREFECT_API_URL"], trust_env=False, timeout=60) as client,
    ):

        def healthy():
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        def api(path, method="POST", **body):
            def answered():  # The server asks for a retry while its SQLite file is locked.
                answer = client.request(method, path, json=body)
                return answer.status_code != 503 and answer

            answer = wait_for(answered, seconds=60, pause=0.5).raise_for_status()
            return answer.content and answer.json()

        wait_for(healthy, pause=0.5)
        yield env, api


@pytest.fixture
def archive(cli, miniature, tmp_path):
    """A saved archive of two photos that `retrieval` has captioned, and a third that came later."""
    (tmp_path / "corpus.txt").write_text("a dog on grass\na red boat\na man on a bike\n")
    cli("memory", "build", "m", tmp_path / "corpus.txt", "--config", miniature.config)
    photos = write_photos(tmp_path / "photos", 2)
    options = ["--captioner", "retrieval", "--memory", "m", "--config", miniature.config]
    assert cli("archive", "add", "town", photos, "--export", "txt", *options).status == 0
    assert cli("caption", photos).status == 0
    return write_photos(photos, 1, first=2), options


def first_ended(api, deployment):
    ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
    only = {"id": {"any_": [deployment["id"]]}}
    return wait_for(lambda: api("/flow_runs/filter", flow_runs=ended, deployments=only), pause=1)[0]


def artifacts_of(api, run):
    found = api("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})
    return {a["key"]: json.loads(a["data"]) if a["type"] == "table" else a["data"] for a in found}


def test_a_worker_runs_a_saved_archive_on_schedule_and_shows_what_it_did(
    server, archive, tmp_path, sql
):
    (env, api), (photos, _) = server, archive
    # The CPU's pool has the worker. The other shows that the server accepts a template.
    api("/work_pools/", name="cutline-cpu", type="process")
    template = json.loads((ROOT / "deploy" / "pools" / "kubernetes.json").read_text())
    api("/work_pools/", name="cutline-gpu", type="kubernetes", base_job_template=template)
    shutil.copy(ROOT / "prefect.yaml", tmp_path)
    given = env | {"CUTLINE_ARCHIVE": str(photos)}
    with running(given, tmp_path, "prefect", "--no-prompt", "deploy", "--all") as deploy:
        assert deploy.wait(300) == 0
    deployments = {
        (d["entrypoint"].rpartition(":")[2], d["name"]): d for d in api("/deployments/filter")
    }
    assert len(deployments) == 8
    on_cuda = [
        key for key, d in deployments.items() if "CUTLINE_DEVICE" in d["job_variables"]["env"]
    ]
    assert [name for _, name in on_cuda] == ["gpu"] * 4
    [nightly] = [d for d in deployments.values() if d["schedules"]]
    assert nightly["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
    assert nightly["global_concurrency_limit"] is None
    assert nightly["parameters"] == {"paths": [str(photos)]}

    saved = deployments["run_archive", "cpu"]
    every = {"schedule": {"interval": 2}}
    api(f"/deployments/{saved['id']}", "PATCH", parameters={"name": "town"}, schedules=[every])
    # Without a limit, a process starts for each of the next times, and slows the first.
    with running(
        env, tmp_path, "prefect", "worker", "start", "--pool", "cutline-cpu", "--limit", 1
    ):
        run = first_ended(api, saved)

    assert run["state_type"] == "COMPLETED" and run["auto_scheduled"]
    assert (run["name"], run["parameters"]["name"]) == ("run-archive town with retrieval", "town")
    assert {"cutline", "archive:town", "captioner:retrieval", "device:cpu"} <= set(run["tags"])
    shown, new = artifacts_of(api, run), sql("FROM captions ORDER BY path")[2]
    [counts], [sample] = shown["caption-summary"], shown["sample-captions"]
    assert (counts["Captioned"], counts["Reused"], counts["Failed"]) == ("1", "2", "0")
    assert (sample["Photo"], sample["Caption"]) == ("photo-002.jpg", new["caption"])
    assert shown["export-summary"] == "Export of town as txt: 3 written."
    assert len([*photos.glob("*.txt")]) == 3


@pytest.fixture
def seen(server):
    """Points this process at the server, and gives its API."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: server[0]["PREFECT_API_URL"]}):
        yield server[1]


def test_a_run_shows_its_parameters_without_secrets_its_text_as_text_and_its_progress(
    seen, monkeypatch
):
    monkeypatch.setattr("cutline.flows.engine.display._PROGRESS_SECONDS", 0.05)
    markup = "![a](b) <i>*c*</i>"

    @flow("show")
    def show():
        name_run("it", "mine", urls=["ftp://ann:hunter2@host/a"], folder=Path("/mnt"))
        publish("words", markup)
        publish("cells", TextTable(markup, ["Photo"], [[markup]]))
        [run] = seen("/flow_runs/filter", flow_runs={"name": {"any_": ["show it"]}})
        with progress("Long work", 4) as advance:
            advance(1)
            wait_for(lambda: artifacts_of(seen, run).get(None) == 25, seconds=60)
            advance(3)
        return run

    run = show()
    assert run["parameters"] == {"urls": ["ftp://ann@host/a"], "folder": "/mnt"}
    assert run["tags"] == ["cutline", "mine"]
    words = r"![a\](b) \<i\>\*c\*\</i\>"
    assert artifacts_of(seen, run) == {"words": words, "cells": [{"Photo": markup}], None: 100}


def test_a_run_of_several_archives_is_tagged_with_each(seen):
    @flow("several")
    def run():
        for name in ("town", "farm"):
            name_run(name, f"archive:{name}")

    run()
    [shown] = seen("/flow_runs/filter", flows={"name": {"any_": ["several"]}})
    assert shown["name"] == "several 2 archives"
    assert sorted(shown["tags"]) == ["archive:farm", "archive:town", "cutline"]


def test_a_run_outlives_an_artifact_that_the_server_refuses(seen, capfd):
    @flow("show")
    def show():
        publish("No Such Key", "text")
        return "done"

    assert show() == "done" and "page for this run is incomplete" in capfd.readouterr().err


def test_the_private_server_is_told_nothing_of_a_photo(echo, tmp_path, prefect_env):
    assert echo(write_photos(tmp_path / "withheld", 1)).status == 0
    url, auth = prefect_env["PREFECT_API_URL"], prefect_env["PREFECT_API_AUTH_STRING"]
    with httpx.Client(base_url=url, auth=tuple(auth.split(":")), trust_env=False) as client:
        runs = client.post("/flow_runs/filter", json={"sort": "START_TIME_DESC"})
        assert runs.json() and "withheld" not in runs.text
        assert client.post("/artifacts/count").json() == 0


@pytest.mark.parametrize(
    ("deployed", "command", "apart"),
    [
        ("caption", "caption", set()),
        ("run_archive", "archive run", {"name", "names"}),
        ("build_memory", "memory build", set()),
        ("benchmark", "benchmark", {"style"}),
    ],
)
def test_a_deployment_takes_its_commands_options(deployed, command, apart):
    from cutline.flows import deployments

    found = reduce(lambda group, word: group.commands[word], command.split(), get_command(app))
    taken = getattr(deployments, deployed).parameters.properties
    assert set(taken) - apart == {one.name for one in found.params} - apart


def test_schedule_serves_the_same_job_in_one_command(server, archive, tmp_path, sql):
    (env, api), (photos, options) = server, archive
    command = ("cutline", "schedule", photos, "--cron", "30 3 * * 0", "--timezone", "Europe/Oslo")
    shutil.copy(options.pop(), tmp_path / "here.yaml")
    with running(env, tmp_path, *command, *options, "here.yaml") as serving:
        ours = {"name": {"like_": "schedule-"}}
        [served] = wait_for(lambda: api("/deployments/filter", deployments=ours), pause=1)
        schedule = served["schedules"][0]["schedule"]
        assert (schedule["cron"], schedule["timezone"]) == ("30 3 * * 0", "Europe/Oslo")
        api(f"/deployments/{served['id']}/create_flow_run", state={"type": "SCHEDULED"})
        assert first_ended(api, served)["state_type"] == "COMPLETED"
        serving.send_signal(signal.SIGINT)
        serving.wait(120)
    assert len(sql("FROM captions")) == 3
    said = (tmp_path / "schedule.log").read_text()
    assert len([*photos.glob("*.txt")]) == 3 and said.count("Sun ") == 3
    assert "1 captioned, 2 reused" in said and "Flow run" not in said and "Traceback" not in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cron", "nightly"], "needs five fields"),
        (["--cron", "0 25 * * *"], "is no cron schedule"),
        *((["--cron", cron], "Prefect cannot read") for cron in ("0 2 LW * *", "0 2 * * 5L")),
        (["--cron", "0 2 * * *", "--exclude", "x" * 600_000], "Prefect stores 512"),
        (["--cron", "0 2 * * *", "--timezone", "Mars/Gale"], "Unknown time zone"),
        (["--cron", "0 2 * * *", "--captioner", "best"], "Unknown captioner"),
    ],
)
@pytest.mark.usefixtures("echo")
def test_a_mistake_is_reported_now_and_not_at_night(cli, miniature, tmp_path, options, message):
    refused = cli("schedule", tmp_path, *options, "--config", miniature.config)
    assert refused.status == 2 and message in refused.err


def test_the_deployed_flows_take_any_option_and_run_a_saved_archive(
    echo, miniature, tmp_path, sql, monkeypatch
):
    from cutline.flows import deployments

    photos, given = write_photos(tmp_path / "photos", 1), []
    cutline.add_archive("town", photos, config=miniature.config, export="txt")
    with connected():
        run_id = deployments.run_archive("town")
        assert sql("SELECT run_id FROM archive_runs") == [{"run_id": run_id}]
        assert [path.name for path in photos.glob("*.txt")] == ["photo-000.txt"]

        def run_paths(paths, choices, home, **options):
            given.append((choices, options["limit"]))
            yield Run("archive", "echo", "recipe", "scope", paths, {}, {})

        monkeypatch.setattr("cutline.flows.archive.run_paths", run_paths)
        chosen = {"quality": "fast", "keywords": ["tgm"], "ocr": True, "overrides": {"a.b": 1}}
        deployments.caption([str(photos)], limit=3, **chosen)
    assert given == [(Choices(**chosen), 3)]


def test_a_deployment_without_a_name_runs_every_archive_though_one_fails(echo, miniature, tmp_path):
    from cutline.flows import deployments

    for first, name in enumerate(("away", "farm", "town")):
        photos = write_photos(tmp_path / name, 1, first)
        cutline.add_archive(name, photos, config=miniature.config, export="txt")
    shutil.rmtree(tmp_path / "away")
    with connected(), pytest.raises(CutlineError, match="away"):
        deployments.run_archive()
    assert sorted(path.parent.name for path in tmp_path.glob("*/photo*.txt")) == ["farm", "town"]


def test_one_archives_run_holds_up_its_next_but_no_other_archives(monkeypatch):
    from cutline.flows import deployments

    monkeypatch.setattr(deployments, "deployment", SimpleNamespace(id="saved"))
    free = []
    with ExitStack() as running_now:
        for number, name in enumerate(("town", "farm", "town")):
            monkeypatch.setattr(deployments, "flow_run", SimpleNamespace(id=str(number)))
            free.append(running_now.enter_context(deployments._turn(None, False, name)))
    assert free == [True, True, False]


def test_deploying_without_an_archive_says_so(monkeypatch, prefect_env):
    import yaml
    from prefect import settings
    from prefect.deployments.steps.core import StepExecutionError, run_steps

    monkeypatch.delenv("CUTLINE_ARCHIVE", raising=False)
    nightly = yaml.safe_load((ROOT / "prefect.yaml").read_text())
    server = {getattr(settings, name): value for name, value in prefect_env.items()}
    with settings.temporary_settings(server), pytest.raises(StepExecutionError) as refusal:
        asyncio.run(run_steps(nightly["deployments"][0]["build"]))
    assert "CUTLINE_ARCHIVE is not set" in str(refusal.value.__cause__)


def test_a_killed_workers_run_is_closed_and_only_a_live_one_holds_up_the_next(workspace):
    import prefect
    from prefect.client.orchestration import get_client

    with connected(), get_client(sync_client=True) as client:
        job = prefect.flow(lambda: None, name="caption")
        dead, later = (client.create_flow_run(job, state=prefect.states.Running()) for _ in "ab")
        command = [sys.executable, "-c", HOLD, str(dead.id)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
            assert worker.stdout.readline()
            with turn(workspace, "nightly", str(later.id), wait=False) as free:
                assert not free and client.read_flow_run(dead.id).state.is_running()
            worker.kill()
        with turn(workspace, "nightly", str(later.id), wait=False) as free:
            assert free and client.read_flow_run(dead.id).state.is_crashed()
        assert client.read_flow_run(later.id).state.is_running()
