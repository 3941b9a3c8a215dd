"""Flows and tasks on Prefect, and the server behind them."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from archives import wait_for

from cutline.errors import CutlineError, UsageError
from cutline.flows.engine.runtime import connected, flow
from cutline.tasks.runtime import task


def test_a_task_is_retried_quietly_unless_the_user_must_act(capfd):
    calls = []

    @task
    def attempt(errors):
        calls.append(errors)
        if errors:
            raise errors.pop()
        return calls

    run = flow("test")(attempt)
    assert run([OSError(), RuntimeError()]) is calls and len(calls) == 3
    with pytest.raises(UsageError, match="wrong"):
        run([UsageError("wrong")])
    assert len(calls) == 4 and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("is_private", "said"),
    [(True, "CutlineError"), (False, "CutlineError: ftp://ann@host/a cannot be read.")],
)
def test_a_flows_error_reaches_its_caller_and_no_disk(prefect_env, monkeypatch, is_private, said):
    from cutline.flows import deployments

    def fail():
        raise error

    def stored():
        return set(Path(os.environ["PREFECT_HOME"]).glob("storage/*"))

    monkeypatch.setattr("cutline.flows.engine.runtime.is_private", lambda: is_private)
    names = [f"outer-{is_private}", f"inner-{is_private}"]
    error, before = CutlineError("ftp://ann:hunter2@host/a cannot be read."), stored()
    with pytest.raises(CutlineError) as raised:
        flow(names[0])(flow(names[1])(fail))()
    with connected(), pytest.raises(UsageError, match="nowhere"):
        deployments.run_archive("nowhere")
    assert raised.value is error and stored() == before
    url, auth = prefect_env["PREFECT_API_URL"], prefect_env["PREFECT_API_AUTH_STRING"]
    with httpx.Client(base_url=url, auth=tuple(auth.split(":")), trust_env=False) as client:
        named = {"flows": {"name": {"any_": names}}}
        runs = client.post("/flow_runs/filter", json=named).json()
    assert [(run["state_type"], run["state"]["message"]) for run in runs] == [("FAILED", said)] * 2


def test_a_users_server_that_does_not_answer_is_named():
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/api"
        with temporary_settings({PREFECT_API_URL: url}), pytest.raises(CutlineError, match=url):
            flow("test")(print)()


def test_the_private_server_wants_its_password(prefect_env):
    answer = httpx.post(f"{prefect_env['PREFECT_API_URL']}/flows/filter", trust_env=False)
    assert answer.status_code == 401


def test_the_server_does_not_outlive_a_killed_parent(prefect_env):
    script = (
        "from cutline.flows.engine.server import *\nprint(local_server().url, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ, **pipes) as parent:
        port = urlsplit(parent.stdout.readline()).port

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        assert listening()
        parent.kill()
    wait_for(lambda: not listening(), seconds=60, pause=0.1)
