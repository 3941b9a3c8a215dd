"""Lets several processes use one copy of each model, which lies in the process that started them.

Those processes are feeders: they do a photo's other work, which would otherwise starve a GPU.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from cutline.hashing import digest

T = TypeVar("T")

_send: Callable[[Callable[[], Any]], Any] | None = None
_lock = threading.Lock()
_serving = threading.local()


def become_feeder(send: Callable[[Callable[[], Any]], Any]) -> None:
    """Make this process a feeder. `send` has its parent do some work."""
    global _send
    _send = send


def is_feeder() -> bool:
    return _send is not None


def keep_models_in(models: dict[str, Any]) -> None:
    """Say where this thread keeps the models that its feeder asks for."""
    _serving.models = models


def in_model_process(work: Callable[[], T]) -> T:
    """Do some work in the process that holds the models. Feeders take turns there."""
    return work() if _send is None else cast(T, _send(partial(_locked, work)))


def shared(load: Callable[..., T], *arguments: object) -> T:
    """`load(*arguments)`, or in a feeder a proxy that has the methods of its parent's copy.

    What goes in and out must pickle, and the arguments' `repr` must say which model it is.
    """
    if _send is None:
        return load(*arguments)
    key = digest([load.__module__, load.__qualname__, repr(arguments)])
    in_model_process(partial(_load, key, partial(load, *arguments)))
    return cast(T, _Proxy(key))


class _Proxy:
    def __init__(self, key: str) -> None:
        self._key = key

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: object, **options: object) -> Any:
            return in_model_process(partial(_call, self._key, method, *arguments, **options))

        return call


def _locked(work: Callable[[], T]) -> T:
    with _lock:
        return work()


def _load(key: str, load: Callable[[], object]) -> None:
    if key not in _serving.models:
        _serving.models[key] = load()


def _call(key: str, method: str, /, *arguments: object, **options: object) -> Any:
    return getattr(_serving.models[key], method)(*arguments, **options)
