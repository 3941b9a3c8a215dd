"""Workers on this machine that load no model, so that one copy on a GPU is kept busy.

They read, decode, run OCR and apply the rules about words, and ask this process for the rest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from loky import cpu_count  # type: ignore[import-untyped]

from cutline.configs.run import RunSettings
from cutline.errors import CutlineError
from cutline.formats.isolation import IsolatedProcess, ProcessDied, in_parent
from cutline.models.devices import run_device
from cutline.models.hub import PINNED
from cutline.models.sharing import become_feeder, keep_models_in

from .stage import Stage

if TYPE_CHECKING:
    from .remote import Exchange, Worker

R = TypeVar("R")

_MOST_UNASKED = 8
_WORTH_STARTING = 1000
_worker: Worker | None = None


def feeder_count(stages: Sequence[Stage], run: RunSettings, files: int) -> int:
    if run.ray:
        return 0
    device, count = run_device(run), run.feeders
    if count is None:
        count = min(cpu_count() // 2, _MOST_UNASKED)
        # A lone feeder would decode and wait for the GPU in turn, where this process does both.
        pays = device.startswith("cuda") and files >= _WORTH_STARTING and count > 1
        count = count if pays and all(map(_gains_by_feeders, stages)) else 0
    return min(count, math.ceil(files / run.batch_on(device)))


def _gains_by_feeders(stage: Stage) -> bool:
    """A plug-in's stage would load its own model in each, and a served model sets its own pace."""
    is_ours = type(stage).__module__.startswith("cutline.")
    return is_ours and not stage.setup.settings.captioner.startswith("api:")


class Feeders(AbstractContextManager["Feeders"]):
    def __init__(self, stages: Sequence[Stage], run: RunSettings, count: int) -> None:
        own = replace(run, decoders=run.decoders or max(2, cpu_count() // count))
        self._start = partial(_start, stages, own, dict(PINNED))
        self._processes = [IsolatedProcess([__name__], quiet=False) for _ in range(count)]
        self._started: set[IsolatedProcess] = set()
        self._models: dict[str, Any] = {}
        self._threads = ThreadPoolExecutor(
            count, initializer=keep_models_in, initargs=(self._models,)
        )

    def spread(self, works: Iterable[Callable[[], Exchange[R]]]) -> Iterator[R]:
        """Yield what each exchange returns, as it ends."""
        upcoming, idle = iter(works), list(self._processes)
        calls: dict[Future[Any], tuple[IsolatedProcess, Exchange[R]]] = {}

        def send(process: IsolatedProcess, exchange: Exchange[R], answer: object) -> None:
            request = exchange.send(answer)
            calls[self._threads.submit(self._call, process, request)] = process, exchange

        def hand_out() -> None:
            while idle and (begin := next(upcoming, None)):
                send(idle.pop(), begin(), None)

        hand_out()
        while calls:
            answered = wait(calls, return_when=FIRST_COMPLETED).done.pop()
            process, exchange = calls.pop(answered)
            try:
                send(process, exchange, answered.result())
            except StopIteration as end:
                idle.append(process)
                hand_out()  # First, since storing the result may take a while.
                yield end.value

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.interrupt()
        self._models.clear()  # Calls that wait for their turn then fail at once.
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            process.close()

    def _call(self, process: IsolatedProcess, request: Callable[[Worker], R]) -> R:
        try:
            if process not in self._started:
                process.call(self._start, None)
                self._started.add(process)
            return process.call(partial(_answer, request), None)
        except ProcessDied as death:
            raise CutlineError(
                f"A process that feeds the models died ({death}), perhaps for lack of memory.\n"
                "Lower run.feeders or run.batch_size, and run again: what was finished is kept."
            ) from death


def _start(stages: Sequence[Stage], run: RunSettings, revisions: dict[str, str]) -> None:
    from .remote import Worker

    global _worker
    PINNED.update(revisions)
    become_feeder(in_parent)
    _worker = Worker(stages, run)


def _answer(request: Callable[[Worker], R]) -> R:
    assert _worker
    return request(_worker)
