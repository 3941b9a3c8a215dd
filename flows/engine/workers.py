"""A run's workers on a Ray cluster. They are only ever called, and so need no Prefect server."""

import os
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import cloudpickle

from cutline.configs.run import RunSettings
from cutline.errors import CutlineError, UsageError
from cutline.formats.locations import cause_of
from cutline.models.devices import least_share, run_device, use_device
from cutline.pipeline.remote import Exchange
from cutline.pipeline.transfer import Receiver, Sender
from cutline.progress import notice
from cutline.storage.workspace import Workspace

from .cluster import LOCAL, join, node_sizes, reservation

T = TypeVar("T")
R = TypeVar("R")

_TRIES = 4
_AT_ONCE = 2
"""Exchanges on one worker, so that it reads a batch while it computes another."""
_UNDER_WAY_BYTES = 512 << 20
"""No exchange begins while calls of this size in all are unanswered."""
_NOTICE_SECONDS, _CLOSING_SECONDS = 60, 10


class _Fault(Exception):
    """A call raised an error that another try may not."""


class _Actor:
    """Calls and answers come pickled, so that Ray neither raises nor logs their errors."""

    def __init__(self, device: str, share: float) -> None:
        use_device(device, share)
        self._receiver = Receiver()

    def call(self, pickled: bytes, is_transfer: bool) -> bytes:
        answer: object
        try:
            target = self._receiver if is_transfer else self._receiver.value
            return bytes(cloudpickle.dumps(cloudpickle.loads(pickled)(target)))
        except CutlineError as error:
            answer = (UsageError if isinstance(error, UsageError) else CutlineError)(str(error))
        except Exception as error:
            notice(traceback.format_exc())
            answer = _Fault(f"{type(error).__name__}: {cause_of(error)}")
        return bytes(cloudpickle.dumps(answer))


@dataclass(eq=False)
class _Worker:
    actor: Any
    answered_at: float = 0
    is_ready: bool = False


@dataclass
class _Work:
    begin: Callable[[], Exchange[Any]]
    failures: int = 0
    failed_at: float = 0


@dataclass
class _Call:
    """One that is unanswered. If its worker is not ready, it is part of the transfer."""

    worker: _Worker
    work: _Work
    exchange: Exchange[Any]
    size: int = 0


class Workers(AbstractContextManager["Workers"]):
    """Each holds what `make` returns there. They start with the first work, up to `most` of them.

    One that dies is replaced, and its work goes to whichever is free. So is one that raises an
    unforeseen error, since after one of CUDA's nothing else works in that process.
    """

    def __init__(
        self,
        make: Callable[[], object],
        run: RunSettings,
        home: Workspace | None = None,
        most: float = float("inf"),
    ) -> None:
        assert run.ray
        self._ray, self._run, self._most = join(run.ray), run, most
        self._cpus, self._gpus, self._fitting = reservation(node_sizes(self._ray), run)
        self._share = self._gpus or 1.0
        self._sender = Sender(make, home, linked=run.ray == LOCAL and os.name == "posix")
        self._workers: list[_Worker] = []
        self._calls: dict[Any, _Call] = {}
        self._waiting: deque[_Work] = deque()

    def fit_to_cards(self, load: Callable[[Any], object]) -> None:
        """Have one worker `load` its models, and put no more on a GPU than it then has room for."""
        if not 0 < self._gpus < 1:
            return
        most, self._most, self._share = self._most, 1, 1.0
        (least,) = self.spread([partial(_exchange, lambda held: least_share(partial(load, held)))])
        self._dismiss(*self._workers)
        run = replace(self._run, worker_gpus=max(self._gpus, int(least * 10_000) / 10_000))
        self._cpus, self._gpus, self._fitting = reservation(node_sizes(self._ray), run)
        self._most, self._share = most, self._gpus

    def spread(self, works: Iterable[Callable[[], Exchange[R]]]) -> Iterator[R]:
        """Yield what each exchange returns, as it ends. One that fails is begun again."""
        upcoming = map(_Work, works)
        while self._hand_out(upcoming) or any(c.worker.is_ready for c in self._calls.values()):
            answered, _ = self._ray.wait(list(self._calls), timeout=_NOTICE_SECONDS)
            if answered:
                yield from self._receive(answered[0])
            elif not any(worker.answered_at for worker in self._workers):
                notice("Waiting for the Ray cluster to have room for a worker.")

    def __exit__(self, *_: object) -> None:
        if self._ray.is_initialized():
            close = cloudpickle.dumps(Receiver.close)
            closing = [w.actor.call.remote(close, True) for w in self._workers if w.answered_at]
            try:
                if closing:
                    self._ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
            finally:
                for worker in self._workers:
                    self._ray.kill(worker.actor)

    def _hand_out(self, upcoming: Iterator[_Work]) -> bool:
        """Give out what work there is room for, and say whether some is left."""
        while True:
            if not self._waiting:
                self._waiting += islice(upcoming, 1)
            if not self._waiting:
                return False
            self._grow()
            busy = Counter(call.worker for call in self._calls.values())
            free = [w for w in self._workers if w.is_ready and busy[w] < _AT_ONCE]
            if not free or sum(call.size for call in self._calls.values()) > _UNDER_WAY_BYTES:
                return True
            self._begin(min(free, key=lambda one: busy[one]), self._waiting.popleft())

    def _grow(self) -> None:
        """Beyond those that fit, one more waits for room, and so finds any node that joins."""
        ready = sum(worker.is_ready for worker in self._workers)
        while len(self._workers) < min(self._most, max(self._fitting, ready + 1)):
            self._start(_Work(self._sender.send))

    def _start(self, transfer: _Work) -> None:
        # A thread is kept free for closing.
        options = {"num_cpus": self._cpus, "num_gpus": self._gpus, "max_concurrency": _AT_ONCE + 1}
        actor = self._ray.remote(**options)(_Actor).remote(run_device(self._run), self._share)
        self._workers.append(_Worker(actor))
        self._begin(self._workers[-1], transfer)

    def _begin(self, worker: _Worker, work: _Work) -> None:
        exchange = work.begin()
        self._send(_Call(worker, work, exchange), next(exchange))

    def _send(self, call: _Call, request: Callable[[Any], Any]) -> None:
        pickled, worker = cloudpickle.dumps(request), call.worker
        call.size = len(pickled)
        self._calls[worker.actor.call.remote(pickled, not worker.is_ready)] = call

    def _receive(self, answered: Any) -> Iterator[Any]:
        """Pass an answer to its exchange, and yield the result if that was the last."""
        worker = self._calls[answered].worker
        try:
            answer = cloudpickle.loads(self._ray.get(answered))
            worker.answered_at = time.monotonic()
        except self._ray.exceptions.RayError as error:
            answer = _Fault(str(error).strip().splitlines()[-1][:200])
        if isinstance(answer, CutlineError):
            raise answer
        if isinstance(answer, _Fault):
            self._replace(worker, answer)
            return
        call = self._calls.pop(answered)
        try:
            self._send(call, call.exchange.send(answer))
        except StopIteration as end:
            if worker.is_ready:
                yield end.value
            worker.is_ready = True

    def _replace(self, worker: _Worker, fault: _Fault) -> None:
        """Dismiss a worker, and have all of its work begun again."""
        self._dismiss(worker)
        lost = [key for key, call in self._calls.items() if call.worker is worker]
        for call in map(self._calls.pop, lost):
            call.exchange.close()
            work = call.work
            # A node's workers die together. Those that have been silent since are no new failure.
            if not worker.is_ready or worker.answered_at > work.failed_at:
                work.failures, work.failed_at = work.failures + 1, time.monotonic()
            if work.failures >= _TRIES:
                raise CutlineError(
                    f"Ray's workers failed {_TRIES} times in a row ({fault}).\n"
                    "Check their memory and packages, then run again: what was finished is kept."
                )
            if worker.is_ready:
                self._waiting.append(work)
            else:
                self._start(work)
        notice(f"A worker has failed ({fault}). Another takes its place.")

    def _dismiss(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        self._ray.kill(worker.actor)


def call_each(
    calls: Iterable[Callable[[T], R]], make: Callable[[], T], run: RunSettings | None
) -> Iterator[R]:
    """Give each call what `make` returns: on workers, if the run has any, and otherwise here."""
    if run and run.ray:
        rest = iter(calls)
        with Workers(make, run) as workers:
            if first := next(rest, None):
                workers.fit_to_cards(first)
                yield from workers.spread(partial(_exchange, c) for c in chain([first], rest))
    else:
        yield from (call(make()) for call in calls)


def _exchange(call: Callable[[Any], R]) -> Exchange[R]:
    result: R = yield call
    return result
