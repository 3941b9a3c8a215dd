"""Captions on two Ray nodes with no shared disk, and compares the rows with one process's.

sudo python benchmarks/two_nodes.py

Linux only. Each node is a network namespace with no route but to the other. The head has the
workspace, the photos, the models, an S3 server and no worker. The other node has the workers, and
a mount namespace that hides the head's disk. The models are the tests' miniatures.

The workers build a memory, and caption a bucket with it while one of them is killed. Then they
caption a folder, while first their node is killed and then the coordinating process.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import typer

import cutline

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import miniatures
from archives import wait_for
from scenes import SENTENCES

HEAD, OTHER = "cutline-head", "cutline-other"
ADDRESS = {HEAD: "10.77.0.1", OTHER: "10.77.0.2"}
RAY = Path(sys.executable).with_name("ray")
SECRET = "not-to-be-logged-4f1c9a"
ROWS = "SELECT path, sha256, recipe, caption, confidence FROM captions ORDER BY path"
COMMANDS = """import sys
from cutline.cli.app import run
sys.exit(any(run(command.split()) for command in sys.argv[1:]))"""
# With its port taken, Ray does without the dashboard's process. See flows/engine/cluster.py.
SERVERS = """import pathlib, socket, sys, threading, boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server
taken = socket.create_server(("127.0.0.1", 8265))
server = make_server(sys.argv[1], 9000, create_backend_app("s3"), threaded=True)
threading.Thread(target=server.serve_forever).start()
(s3 := boto3.client("s3")).create_bucket(Bucket="archive")
for photo in pathlib.Path("bucket").iterdir():
    s3.put_object(Bucket="archive", Key=photo.name, Body=photo.read_bytes())
pathlib.Path("serving").touch()"""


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


class Nodes:
    """The head's disk is `root/disk`. All else in `root` is logs and each node's own."""

    def __init__(self, root: Path) -> None:
        self.root, self.disk = root, root / "disk"
        self.environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()} | {
            "PREFECT_HOME": str(root / "prefect"),
            "AWS_ENDPOINT_URL": f"http://{ADDRESS[HEAD]}:9000",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_USAGE_STATS_ENABLED": "0",
        }

    def on(self, node: str, *command: object, log: str | None = None) -> subprocess.Popen:
        (own := self.root / node).mkdir(exist_ok=True)
        output = (self.root / log).open("a") if log else sys.stderr
        return subprocess.Popen(
            ["ip", "netns", "exec", node, *map(str, command)],
            env=self.environment | {"TMPDIR": str(own)},
            cwd=self.disk if node == HEAD else own,
            stdout=output,
            stderr=output,
        )

    def start(self, node: str, *options: str) -> None:
        ray = [RAY, "start", f"--node-ip-address={ADDRESS[node]}", *options]
        ray.append(f"--object-store-memory={256 << 20}")
        hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o ro none "$0" && exec "$@"']
        command = ray if node == HEAD else [*hiding, self.disk, *ray]
        assert self.on(node, *command, log="ray.log").wait() == 0
        assert not any("dashboard.py" in " ".join(one.cmdline()) for one in living(node))

    def run(self, *commands: str) -> subprocess.Popen:
        lines = (f"{command} --config settings.yaml" for command in commands)
        return self.on(HEAD, sys.executable, "-c", COMMANDS, *lines)

    def wait_for_shards(self, run: subprocess.Popen, count: int) -> None:
        self.wait_for(run, lambda: self.shards() >= count)

    def wait_for(self, run: subprocess.Popen, condition: Callable[[], bool]) -> None:
        wait_for(lambda: condition() or run.poll() is not None, 1800, 0.05)
        assert run.poll() is None, "The run ended before anything could be killed."

    def shards(self) -> int:
        return len(list(self.disk.glob("spread/tables/results/*/[0-9]*")))

    def rows(self, workspace: str) -> list:
        return list(cutline.sql(ROWS, self.disk / workspace))


def living(node: str) -> list[psutil.Process]:
    inside = processes(node)
    return [one for one in psutil.process_iter() if one.pid in inside]


def fill(disk: Path, photos: int) -> None:
    encoders = {"name": miniatures.tiny_siglip, "sentences": miniatures.tiny_sbert}
    settings = {
        "captioner": "consensus",
        "memory": "scenes",
        "encoder": {key: str(make(disk / key)) for key, make in encoders.items()},
        "run": {"shard_size": 4, "batch_size": 1, "worker_cpus": 1, "device": "cpu"},
    }
    (disk / "settings.yaml").write_text(json.dumps(settings))
    (disk / "scenes.txt").write_text("\n".join(SENTENCES))
    miniatures.write_photos(disk / "bucket", photos)
    miniatures.write_photos(disk / "folder", photos - 8, first=photos)
    packed = miniatures.write_photos(disk / "packed", 8, first=2 * photos - 8)
    shutil.make_archive(str(disk / "folder" / "packed"), "gztar", packed)


def main(photos: int = 120) -> None:
    with ExitStack() as stack:
        nodes = Nodes(Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))))
        fill(nodes.disk, photos)
        connect(stack)
        nodes.on(HEAD, sys.executable, "-c", SERVERS, ADDRESS[HEAD], log="s3.log")
        wait_for((nodes.disk / "serving").exists, pause=0.2)
        head = ["--head", "--include-dashboard=false", f"--temp-dir={nodes.root / 'ray'}"]
        nodes.start(HEAD, *head, "--num-cpus=0")
        other = [f"--address={ADDRESS[HEAD]}:6379", "--num-cpus=2"]
        nodes.start(OTHER, *other)

        commands = ["memory build scenes scenes.txt", "caption s3://archive", "caption folder"]
        spread = [f"{c} --workspace spread --set run.ray={ADDRESS[HEAD]}:6379" for c in commands]
        run = nodes.run(*spread)
        nodes.wait_for_shards(run, 2)
        # One that has started its decoders is at work.
        worker = next(p for p in living(OTHER) if p.name().startswith("ray::") and p.children())
        assert not any(Path(f"/proc/{worker.pid}/root{nodes.disk}").iterdir())
        worker.kill()
        # A run is recorded as it starts and as it ends, so the third record begins the folder's.
        nodes.wait_for(run, lambda: len(list(nodes.disk.glob("spread/tables/runs/[0-9]*"))) > 2)
        nodes.wait_for_shards(run, nodes.shards() + 2)
        kill(OTHER)
        nodes.start(OTHER, *other)
        nodes.wait_for_shards(run, nodes.shards() + 2)
        run.kill()
        run.wait()
        kept = len(nodes.rows("spread"))
        read = (nodes.root / "s3.log").read_text().splitlines()
        readers = {line.split()[0] for line in read if "GET /archive/photo" in line}

        alone = [f"{command} --workspace alone" for command in commands]
        status = nodes.run(spread[-1], *alone).wait()
        there, here = nodes.rows("spread"), nodes.rows("alone")
        files = [path for path in nodes.root.rglob("*") if path.is_file()]
        faults = {
            f"The status was {status}.": status,
            "The rows differ from one process's.": there != here or len(here) != 2 * photos,
            "The killed coordinator kept too little.": kept <= photos,
            f"The bucket was read by {readers}.": readers != {ADDRESS[OTHER]},
            "The workers left their inputs.": any((nodes.root / OTHER).glob("cutline-inputs-*")),
            "A secret was stored.": any(SECRET.encode() in path.read_bytes() for path in files),
        }
    found = [fault for fault, is_so in faults.items() if is_so]
    print(f"The killed coordinator had stored {kept} of {len(there)} captions.")
    print(*found or ["All equal one process's, and only the workers read the bucket."])
    raise typer.Exit(bool(found))


if __name__ == "__main__":
    typer.run(main)
