"""Runs work in another process, so that a file which crashes a reader costs only itself."""

import faulthandler
import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
from loky.backend.process import LokyProcess  # type: ignore[import-untyped]

T = TypeVar("T")

_TIMED_OUT = 1  # The status with which faulthandler ends a process.
_STARTING, _ASKING = threading.Lock(), threading.Lock()
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_WORK, _RESULT, _ERROR = range(3)
_LARGE_ARRAY = 64 << 10
_parent: Connection | None = None


class ProcessDied(Exception):
    def __init__(self, status: int, *, started: bool, timed_out: bool) -> None:
        super().__init__(signal.strsignal(-status) if status < 0 else f"status {status}")
        self.started, self.timed_out = started, timed_out


class IsolatedProcess:
    """It takes one call at a time, so the file to blame is known. It ends with its parent.

    It talks over a pipe of its own, and not through a pool, so that it can ask for work in turn.
    """

    def __init__(self, modules: Sequence[str] = (), quiet: bool = True) -> None:
        """Return at once, while the process starts and imports `modules`."""
        self._pipe, pipe = multiprocessing.Pipe()
        lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._process = LokyProcess(
            target=_serve, args=(pipe, lifeline, modules, quiet), daemon=True, env=_ENVIRONMENT
        )
        self._started = False
        with pipe, lifeline, _STARTING, _starting_safely():
            self._process.start()

    def call(self, work: Callable[[], T], seconds: float | None) -> T:
        """`work` pickles, and its module is quick to import."""
        request, start, failure = _packed(_WORK, partial(_within, seconds, work)), 0.0, None
        try:
            if not self._started and (failure := _reply(self._pipe)[1]):
                raise EOFError
            self._started, start = True, time.monotonic()
            _send(self._pipe, request)
            kind, value = _reply(self._pipe)
        except (EOFError, OSError) as error:
            self.close()
            status = self._process.exitcode or 0
            late = status == _TIMED_OUT and time.monotonic() - start >= (seconds or float("inf"))
            raise ProcessDied(status, started=self._started, timed_out=late) from failure or error
        answer: T = _unwrapped(kind, value)
        return answer

    def interrupt(self) -> None:
        """From another thread, make `call` raise `ProcessDied`."""
        self._process.terminate()

    def close(self) -> None:
        with _STARTING:  # Starting one process collects the status of any that has ended.
            if self._process.is_alive():
                os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._process.join()
        self._pipe.close()
        self._lifeline.close()


def in_parent(work: Callable[[], T]) -> T:
    """In an `IsolatedProcess`, have the thread that waits for it do some work."""
    assert _parent
    with _ASKING:
        _send(_parent, _packed(_WORK, work))
        answer: T = _unwrapped(*_reply(_parent))
    return answer


def allow_seconds(seconds: float | None) -> None:
    """Reset this process's time limit. It ends a hang even in compiled code."""
    faulthandler.cancel_dump_traceback_later()
    if seconds is not None:
        faulthandler.dump_traceback_later(seconds, exit=True)


def _reply(pipe: Connection) -> tuple[int, Any]:
    """Wait for the other end's reply, and meanwhile do the work that it asks for."""
    arrays = map(bytearray, iter(pipe.recv_bytes, None))
    while (message := pickle.loads(pipe.recv_bytes(), buffers=arrays))[0] == _WORK:
        _send(pipe, _outcome(message[1]))
    return message[0], message[1]


def _packed(kind: int, value: object) -> list[Any]:
    """Large arrays follow the pickle one by one, since one huge message is copied over and over."""
    arrays = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes > _LARGE_ARRAY:
            arrays.append(buffer.raw())
        return not is_large

    return [cloudpickle.dumps((kind, value), 5, is_in_band), *arrays]


def _send(pipe: Connection, parts: list[Any]) -> None:
    for part in parts:
        pipe.send_bytes(part)


def _outcome(work: Callable[[], object]) -> list[Any]:
    try:
        return _packed(_RESULT, work())
    except Exception as error:
        remarks = traceback.format_exc()
        try:
            sent = pickle.loads(cloudpickle.dumps(error))
        except Exception:  # Not every error pickles.
            sent = RuntimeError(f"{type(error).__name__}: {error}")
        sent.add_note(remarks)
        return _packed(_ERROR, sent)


def _unwrapped(kind: int, value: Any) -> Any:
    if kind == _ERROR:
        raise value
    return value


@contextmanager
def _starting_safely() -> Iterator[None]:
    """Set what new processes inherit. Besides ours, loky starts two that clean up after a kill."""
    with ExitStack() as undo:
        # They are to import nothing from the current folder, and to clean up in silence.
        for name, value in (("PYTHONSAFEPATH", "1"), ("PYTHONWARNINGS", "ignore")):
            if name not in os.environ:
                os.environ[name] = value
                undo.callback(os.environ.pop, name)
        # A daemon, such as a DataLoader's worker, may have no children lest they outlive it.
        parent = multiprocessing.current_process()
        undo.callback(setattr, parent, "daemon", parent.daemon)
        parent.daemon = False
        if os.name == "posix":  # Ctrl-C is for the parent, and is no file's fault.
            resource_tracker.ensure_running()  # Its start unblocks signals.
            blocked = signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGINT})
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
        yield


def _serve(pipe: Connection, lifeline: Connection, modules: Sequence[str], quiet: bool) -> None:
    global _parent
    _parent = pipe
    threading.Thread(target=_end_with, args=[lifeline], daemon=True).start()
    with suppress(EOFError, OSError):
        _send(pipe, _outcome(partial(_prepare, modules, quiet)))
        _reply(pipe)


def _prepare(modules: Sequence[str], quiet: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(OSError):  # Linux is to kill this process for memory, and not the run.
        Path("/proc/self/oom_score_adj").write_text("1000")
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2) if quiet else (1,):  # Readers print remarks of their own.
        os.dup2(silence, stream)
    for module in modules:
        import_module(module)


def _end_with(lifeline: Connection) -> None:
    """This pipe closes when the parent ends, however that comes about."""
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(0)


def _within(seconds: float | None, work: Callable[[], T]) -> T:
    allow_seconds(seconds)
    try:
        return work()
    finally:
        allow_seconds(None)
