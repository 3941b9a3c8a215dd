"""Kills backups amid a run and a stream of decisions, and restores what each kill leaves.

python benchmarks/backup_kills.py --kills 100

One process captions new photos, without Prefect or a model, and merges shards far more often than
usual. A client edits captions through the review app. Both are paused while a backup is checked.
A backup gets SIGKILL at a random one of its file operations on the destination, or at a random
time. Every 34th kill takes the run and the app with it, and every third restore is killed too.

After each backup, killed or not, every byte of the destination's backup is checked. If it is a new
one, it is restored. `doctor` must then find no problem, and the log must hold every decision that
was confirmed before that backup began.
"""

import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stderr, suppress
from io import StringIO
from itertools import count
from pathlib import Path

import httpx
import typer
from filelock import Timeout
from PIL import Image
from review_kills import serve
from review_scale import join, shown

import cutline
from cutline.captioners.base import Caption
from cutline.captioners.registry import BUILT_IN, Registration
from cutline.flows import caption
from cutline.flows.engine import shards
from cutline.pipeline.job import Coordinator
from cutline.storage.upkeep import result_stores

BUILT_IN["sized"] = Registration("backup_kills:Sized", pictures=True)
_NUMBERS = count()
_PROCESSES = multiprocessing.get_context("forkserver")


class Sized:
    def __init__(self, plan: object) -> None:
        pass

    def caption(self, batch) -> list[Caption]:
        return [Caption(f"A picture {picture.width} wide.", 0.5) for picture in batch.pictures]


def work(record, job, found) -> None:
    coordinator = Coordinator(job)
    for files in found.shards(2):
        record.add(coordinator.process(files, lambda _: None))
        with suppress(Timeout), job.workspace.lock("upkeep").acquire(timeout=0):
            for store in result_stores(job.workspace):
                store.compact(4)
        time.sleep(0.1)


def quiet(function: Callable[..., object], *arguments: object) -> None:
    sys.stderr = (Path(arguments[0]).parent / "errors.log").open("a", buffering=1)
    function(*arguments)


def run(root: Path, once: bool = False) -> None:
    caption._caption, shards.start_early = work, lambda: None
    (photos := root.parent / "photos").mkdir(exist_ok=True)
    for _ in [0] if once else count():
        first = len([*photos.iterdir()])
        for number in range(first, first + (10 if once else 1000)):
            pixels = random.Random(number).randbytes(16 * 16 * 3)
            Image.frombytes("RGB", (16, 16), pixels).save(photos / f"{number}.png")
        cutline.caption(photos, "sized", workspace=root)


def doomed(root: Path, command: str, step: int, seconds: float | None, steps) -> None:
    """Back up or restore, and die before the `step`th file operation there, or after `seconds`."""
    vault = root.parent / "vault"
    watched = str(vault if command == "backup" else root)

    def die() -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(event: str, arguments: tuple[object, ...]) -> None:
        if event in ("open", "os.rename", "os.remove") and str(arguments[0]).startswith(watched):
            steps.value += 1
            if steps.value == step:
                die()

    sys.addaudithook(watch)
    if seconds is not None:
        (timer := threading.Timer(seconds, die)).daemon = True
        timer.start()
    getattr(cutline, command)(vault, workspace=root)


def start(function: Callable[..., object], *arguments: object) -> multiprocessing.Process:
    (process := _PROCESSES.Process(target=quiet, args=(function, *arguments))).start()
    return process


def attempt(root: Path, command: str, step: int, seconds: float | None = None) -> int | None:
    """Return how many steps it took, or None if it was killed."""
    steps = _PROCESSES.RawValue("i", 0)
    (process := start(doomed, root, command, step, seconds, steps)).join()
    log = root.parent / "errors.log"
    assert process.exitcode in (0, -signal.SIGKILL), log.read_text()[-3000:]
    return None if process.exitcode else steps.value


def stream(url: str, confirmed: list[str]) -> None:
    with suppress(httpx.TransportError), closing(join(url, "Client")) as client:
        # The app is paused at times, and would then drop a connection that it took for idle.
        client.timeout, client.headers["Connection"] = None, "close"
        while True:
            for photo in shown(client.get("/grid?status=all")).items():
                text = f"caption {next(_NUMBERS)}"
                verdict = {"photos": dict([photo]), "action": "edit", "text": text}
                client.post("/decide", json=verdict).raise_for_status()
                confirmed.append(text)
                time.sleep(0.05)


class Writers(ExitStack):
    """The run, the review app and its client. Leaving kills them."""

    def __init__(self, root: Path, confirmed: list[str]) -> None:
        super().__init__()
        self._log = root.parent / "errors.log"
        self._results = root / "tables" / "results"
        ours, theirs = _PROCESSES.Pipe()
        self._confirmed, self._processes = confirmed, [start(serve, root, theirs)]
        theirs.close()
        self._client = threading.Thread(target=stream, args=(ours.recv(), confirmed), daemon=True)
        self._client.start()
        self._processes.append(start(run, root))
        for process in self._processes:
            self.callback(process.join)
            self.callback(process.kill)

    def pause(self) -> None:
        for process in self._processes:
            os.kill(process.pid, signal.SIGSTOP)

    def resume(self) -> None:
        """Return once the run has stored more captions, and another decision is confirmed."""
        decided, stored = len(self._confirmed), self._shards()
        for process in self._processes:
            os.kill(process.pid, signal.SIGCONT)
        while len(self._confirmed) == decided or self._shards() <= stored:
            alive = [one.is_alive() for one in (self._client, *self._processes)]
            assert all(alive), f"Client, app and run: {alive}\n{self._log.read_text()[-3000:]}"
            time.sleep(0.05)

    def _shards(self) -> set[Path]:
        return set(self._results.glob("*/*.parquet"))


def check(root: Path, wanted: list[str]) -> None:
    problems = cutline.doctor(overrides=["captioner=sized"], workspace=root)
    assert not (problems := [one for one in problems if one.level == "problem"]), problems
    logged = cutline.sql("SELECT caption FROM decisions", workspace=root)
    assert not (lost := set(wanted) - {row["caption"] for row in logged}), f"Lost: {lost}"


def finish(function: Callable[..., object], root: Path, *arguments: object) -> None:
    (process := start(function, root, *arguments)).join()
    assert process.exitcode == 0, (root.parent / "errors.log").read_text()[-3000:]


def main(kills: int = 100, seed: int = 0) -> None:
    heavy = ["diagnosis", "backups.backup", "backups.restore", "storage.analyst"]
    _PROCESSES.set_forkserver_preload(["backup_kills", "torch", *(f"cutline.{m}" for m in heavy)])
    threading.excepthook = lambda failed: print(repr(failed.exc_value))
    chance, tally, confirmed = random.Random(seed), Counter[str](), list[str]()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as held, redirect_stderr(StringIO()):
        root, back, vault = (Path(folder).resolve() / name for name in ("home", "back", "vault"))
        finish(run, root, True)
        steps, took = 4 * attempt(root, "backup", 0), 1.0
        taken_at = cutline.restore(vault, dry_run=True).taken_at
        writers = held.enter_context(Writers(root, confirmed))
        while tally["backups killed"] < kills:
            writers.resume()
            wanted, began = [*confirmed], time.monotonic()
            if chance.random() < 0.2:
                done = attempt(root, "backup", 0, chance.uniform(0, took))
            else:
                done = attempt(root, "backup", chance.randint(1, steps))
            writers.pause()
            # The work grows until a backup finishes, and kills must reach its end too.
            steps, took = (done, time.monotonic() - began) if done else (steps * 5 // 4, took)
            tally["backups finished" if done else "backups killed"] += 1

            earlier, taken_at = taken_at, cutline.restore(vault, dry_run=True).taken_at
            assert taken_at > earlier or (taken_at == earlier and not done)
            if taken_at > earlier:
                tally["restores"] += 1
                tally["of them from a killed backup"] += not done
                is_doomed = tally["restores"] % 3 == 0
                if not attempt(back, "restore", chance.randint(1, 100) * is_doomed):
                    tally["restores killed and run again"] += 1
                    attempt(back, "restore", 0)
                finish(check, back, wanted)
                shutil.rmtree(back)
            if not done and tally["backups killed"] % 34 == 0:
                print(f"{tally['backups killed']} kills", file=sys.__stderr__)
                held.close()
                tally["kills of the run and the app"] += 1
                writers = held.enter_context(Writers(root, confirmed))
        held.close()
        assert attempt(root, "backup", 0) and attempt(back, "restore", 0)
        finish(check, back, confirmed)
        named = cutline.restore(vault, dry_run=True).files
        assert sum(path.is_file() for path in vault.rglob("*")) == named + 2, "Files were left."
        [photos] = cutline.sql("SELECT count(*) AS n FROM captions", workspace=back)
    print(", ".join(f"{number:,} {what}" for what, number in tally.items()))
    print(f"{photos['n']:,} photos and {len(confirmed):,} confirmed decisions. None was lost.")


if __name__ == "__main__":
    typer.run(main)
