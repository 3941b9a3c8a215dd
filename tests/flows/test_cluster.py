"""On a real Ray cluster on loopback. test_workers.py has what needs no cluster."""

import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from archives import wait_for
from miniatures import write_photos
from scenes import SENTENCES

from cutline.flows.engine.cluster import leave
from cutline.storage.memories import find_memory
from cutline.storage.workspace import Workspace

pytestmark = pytest.mark.needs("ray")

ROWS = "SELECT path, sha256, recipe, caption FROM captions ORDER BY path"
CAPTION_AND_STAY = """
import sys, archives
from cutline.captioners.registry import BUILT_IN
from cutline.cli.app import run
from cutline.flows.engine.cluster import join
BUILT_IN["echo"] = archives.MORTAL
print(run(sys.argv[1:]), "at", join("local").get_runtime_context().gcs_address, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def caption_on_ray(prefect_env, miniature, plugins, tmp_path, monkeypatch):
    """A command that starts a cluster, and keeps it running until its input is closed."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    (write_photos(tmp_path / "photos", 12) / "empty.jpg").touch()
    places = [Path(__file__).parents[1] / "support", plugins, os.environ.get("PYTHONPATH", "")]
    own = {"PYTHONPATH": os.pathsep.join(map(str, places)), "WATCHED_LOADS": f"{tmp_path}/loads"}
    options = ["--stage=tone", "--set=run.ray=local", "--workspace=on-ray", "--config"]
    command = [sys.executable, "-c", CAPTION_AND_STAY, "caption", "photos", *options]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        [*command, miniature.config],
        env=os.environ | prefect_env | own,
        cwd=tmp_path,
        text=True,
        **pipes,
    ) as process:
        yield process
        leave()


def test_a_cluster_gives_one_processs_rows_and_memory_though_a_worker_is_killed(
    caption_on_ray, echo, sql, cli, miniature, workspace, tmp_path
):
    process, home, said = caption_on_ray, tmp_path / "on-ray", ""
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(SENTENCES[:40]))
    build = ("memory", "build", "m", corpus, "--config", miniature.config)
    assert echo(tmp_path / "photos", "--stage", "tone").status == 3 and cli(*build).status == 0
    while not (ended := re.search(r"(\d+) at (127\.0\.0\.1:\d+)\n", said)):
        line = process.stdout.readline()
        assert line, said
        said += line

    assert ended[1] == "3" and "1 failed" in said and "Traceback" not in said, said
    for rows in (ROWS, "SELECT path, brightness, label FROM tones ORDER BY path"):
        assert cli("sql", rows, "--workspace", home, "--format", "json").json() == sql(rows) != []
    workers = [int(pid) for pid in (tmp_path / "loads").read_text().split()]
    assert len(set(workers)) == len(workers) > 1 and process.pid not in workers

    at_address = (*build, "--workspace", home, "--set", f"run.ray={ended[2]}")
    if not torch.cuda.is_available():
        refused = cli(*at_address, "--set", "run.device=cuda")
        assert refused.status == 2 and "has no GPU" in refused.err
    assert cli(*at_address).status == 0
    assert find_memory(Workspace.open(home), "m").manifest == find_memory(workspace, "m").manifest

    family = psutil.Process(process.pid).children(recursive=True)
    commands = (one.info["cmdline"] for one in psutil.process_iter(["cmdline"]) if one in family)
    assert not any("dashboard.py" in " ".join(command or ()) for command in commands)
    listening = {
        socket.laddr.ip
        for socket in psutil.net_connections("tcp")
        if socket.status == "LISTEN" and socket.pid in {process.pid, *(p.pid for p in family)}
    }
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    leave()
    process.communicate(timeout=120)
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))


def test_a_wrong_address_is_refused_before_anything_starts(echo, tmp_path):
    refused = echo(write_photos(tmp_path, 1), "--set", "run.ray=locl")
    assert refused.status == 2 and "local, auto or HOST:PORT" in refused.err
