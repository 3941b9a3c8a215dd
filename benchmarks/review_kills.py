"""Kills the review app amid a stream of decisions, and counts the confirmed ones that were lost.

python benchmarks/review_kills.py --kills 200

Two clients write numbered captions until the server gets SIGKILL, at a random moment. The server
merges the log's shards far more often than it usually does, so that kills land there too.
"""

import multiprocessing
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

import httpx
import typer
from review_scale import fill, join, shown

import cutline
from cutline.review.app import session
from cutline.review.app.server import serving
from cutline.storage.workspace import Workspace

_CLIENTS = 2
_NUMBERS = count()


def serve(root: Path, pipe: Connection) -> None:
    session._LOOK_SECONDS = 0.05
    with serving(workspace=root) as url:
        pipe.send(url)
        threading.Event().wait()


def stream(url: str, page: int, going: threading.Event) -> list[str]:
    """Edit each photo of a page of the grid, again and again. Return the confirmed captions."""
    confirmed = []
    with suppress(httpx.TransportError), closing(join(url, f"Client {page}")) as client:
        while True:
            for photo in shown(client.get(f"/grid?status=all&page={page}")).items():
                text = f"caption {next(_NUMBERS)}"
                verdict = {"photos": dict([photo]), "action": "edit", "text": text}
                client.post("/decide", json=verdict).raise_for_status()
                confirmed.append(text)
                going.set()
    return confirmed


def main(kills: int = 200, seed: int = 0) -> None:
    processes, chance, confirmed = (
        multiprocessing.get_context("forkserver"),
        random.Random(seed),
        [],
    )
    processes.set_forkserver_preload(["cutline.review.app.server", "review_scale"])
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_CLIENTS) as pool:
        fill(home := Workspace(Path(folder)).create(), 100, decided=0)
        for _ in range(kills):
            ours, theirs = processes.Pipe()
            (server := processes.Process(target=serve, args=(home.root, theirs))).start()
            theirs.close()
            url, going = ours.recv(), threading.Event()
            streams = [pool.submit(stream, url, page + 1, going) for page in range(_CLIENTS)]
            try:
                assert going.wait(60), "The server confirmed nothing."
                time.sleep(chance.uniform(0, 0.5))
            finally:
                server.kill()
                server.join()
            confirmed += [text for one in streams for text in one.result()]
        logged = cutline.sql("SELECT caption FROM decisions", workspace=home.root)
        stored = [row["caption"] for row in logged]
    lost = set(confirmed) - set(stored)
    print(
        f"{kills} kills: {len(confirmed):,} decisions confirmed, {len(lost)} of them lost; "
        f"{len(set(stored) - set(confirmed))} saved without a confirmation; "
        f"{len(stored) - len(set(stored))} stored twice."
    )
    raise typer.Exit(bool(lost))


if __name__ == "__main__":
    typer.run(main)
