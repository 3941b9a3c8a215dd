"""Captions on two Ray nodes, kills one of them mid-run, and compares the rows with one process's.

sudo python benchmarks/two_nodes.py

Linux only. Each node is a network namespace with no route but to the other. The models are the
tests' miniatures.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import typer

import cutline

SUPPORT = Path(__file__).resolve().parents[1] / "tests" / "support"
sys.path.append(str(SUPPORT))
import miniatures  # noqa: E402
from archives import wait_for  # noqa: E402

HEAD, OTHER = "cutline-head", "cutline-other"
ADDRESS = {HEAD: "10.77.0.1", OTHER: "10.77.0.2"}
BIN = Path(sys.executable).parent
CUTLINE = """import sys, archives
from cutline.captioners.registry import BUILT_IN
from cutline.cli.app import run
BUILT_IN["echo"] = archives.WATCHED
sys.exit(run(sys.argv[1:]))"""
# With its port taken, Ray does without the dashboard's process. See flows/engine/cluster.py.
TAKEN = "import socket, time; s = socket.create_server(('127.0.0.1', 8265)); time.sleep(3600)"
ROWS = "SELECT path, sha256, recipe, caption FROM captions ORDER BY path"


def ip(line: str) -> str:
    return subprocess.check_output(["ip", *line.split()], text=True)


def processes(node: str) -> set[int]:
    return set(map(int, ip(f"netns pids {node}").split()))


def kill(node: str) -> None:
    for process in processes(node):
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def connect(stack: ExitStack) -> None:
    for node in ADDRESS:
        ip(f"netns add {node}")
        stack.callback(ip, f"netns delete {node}")
        stack.callback(kill, node)
    ip(f"link add wire netns {HEAD} type veth peer name wire netns {OTHER}")
    for node, address in ADDRESS.items():
        for step in (f"addr add {address}/24 dev wire", "link set wire up", "link set lo up"):
            ip(f"-n {node} {step}")


def main(photos: int = 240) -> None:
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        connect(stack)
        head, loads = ADDRESS[HEAD], root / "loads"
        loads.touch()
        environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()} | {
            "PYTHONPATH": str(SUPPORT),
            "WATCHED_LOADS": str(loads),
            "PREFECT_HOME": str(root / "prefect"),
            "PREFECT_API_URL": f"http://{head}:4200/api",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "DO_NOT_TRACK": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
        }

        def on(node: str, *command: object) -> subprocess.Popen:
            line = ["ip", "netns", "exec", node, *map(str, command)]
            return subprocess.Popen(line, env=environment, cwd=root, stdout=sys.stderr)

        on(HEAD, BIN / "prefect", "server", "start", "--host", head, "--analytics-off")
        on(HEAD, sys.executable, "-c", TAKEN)
        small = ["--num-cpus=1", f"--object-store-memory={256 << 20}"]
        roles = {
            HEAD: ["--head", "--include-dashboard=false", f"--temp-dir={root / 'ray'}"],
            OTHER: [f"--address={head}:6379"],
        }
        for node, role in roles.items():
            start = [BIN / "ray", "start", f"--node-ip-address={ADDRESS[node]}", *small, *role]
            assert on(node, *start).wait() == 0
        health = ["curl", "-sf", "--retry", 60, "--retry-all-errors", "--retry-delay", 1]
        assert on(HEAD, *health, f"http://{head}:4200/api/health").wait() == 0

        settings = {"captioner": "echo", "encoder": {"name": miniatures.tiny_siglip(root / "tiny")}}
        settings["run"] = {"shard_size": 4, "batch_size": 1, "worker_cpus": 1, "device": "cpu"}
        (root / "settings.yaml").write_text(json.dumps(settings, default=str))
        miniatures.write_photos(root / "photos", photos)
        caption = [sys.executable, "-c", CUTLINE, "caption", "photos", "--config", "settings.yaml"]
        run = on(HEAD, *caption, "--workspace", "spread", f"--set=run.ray={head}:6379")

        def other_is_working() -> bool:
            assert run.poll() is None, "The run ended before the second node had worked."
            return bool(processes(OTHER).intersection(map(int, loads.read_text().split())))

        wait_for(other_is_working, pause=0.2)
        time.sleep(4)
        before = len(list(cutline.sql(ROWS, root / "spread")))
        kill(OTHER)
        status = run.wait()
        assert on(HEAD, *caption, "--workspace", "alone", "--set=run.batch_size=32").wait() == 0
        spread, alone = (list(cutline.sql(ROWS, root / name)) for name in ("spread", "alone"))
    print(
        f"A node was killed with {before} of {photos} captioned. The status was {status}, "
        f"with {len(spread)} captions, which {'equal' if spread == alone else 'DIFFER FROM'} one "
        "process's."
    )
    raise typer.Exit(bool(status or spread != alone))


if __name__ == "__main__":
    typer.run(main)
