"""Stands in for Ray, with one worker in another process, for which `hidden` folders are gone."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import cloudpickle

_actors = {}


@cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _call(number, kind, made_with, environment, *arguments):
    if number not in _actors:
        os.environ.clear()
        os.environ.update(environment)
        _actors.clear()
        _actors[number] = kind(*made_with)
    return _actors[number].call(*arguments)


class Died(Exception):
    pass


class Actor:
    def __init__(self, kind, made_with, options):
        self.options = options
        self.kind, self.made_with, self.is_dead = kind, made_with, False
        self.call = SimpleNamespace(remote=lambda *arguments: (self, *arguments))
        self.number = os.urandom(8)


class Cluster:
    """It has room for the first living actor. `dies` is asked of each call, by its name."""

    exceptions = SimpleNamespace(RayError=Died)

    def __init__(self, hidden):
        self.hidden, self.actors, self.calls = hidden, [], []
        self.resources = {"CPU": 2}
        self.dies, self.withheld = lambda name: False, set()

    def nodes(self):
        return [{"Alive": True, "Resources": self.resources}]

    def is_initialized(self):
        return True

    def remote(self, **options):
        def start(kind, *made_with):
            self.actors.append(Actor(kind, made_with, options))
            return self.actors[-1]

        return lambda kind: SimpleNamespace(remote=lambda *given: start(kind, *given))

    def kill(self, actor):
        actor.is_dead = True

    def wait(self, calls, timeout, num_returns=None):
        if num_returns:
            return list(map(self.get, calls)), []
        first = next(actor for actor in self.actors if not actor.is_dead)
        return [next(call for call in calls if call[0].is_dead or call[0] is first)], []

    def get(self, call):
        actor, *arguments = call
        request = cloudpickle.loads(arguments[0])
        self.calls.append(request)
        if actor.is_dead or self.dies(getattr(request, "func", request).__name__):
            actor.is_dead = True
            raise Died("The actor died.")
        environment = {k: v for k, v in os.environ.items() if k not in self.withheld}
        with ExitStack() as undo:
            for folder in self.hidden:
                away = folder.rename(folder.with_name(f"{folder.name}-away"))
                undo.callback(away.rename, folder)
            given = actor.number, actor.kind, actor.made_with, environment, *arguments
            answer = _process().submit(_call, *given).result()
            assert not any(folder.exists() for folder in self.hidden), "The worker wrote there."
        return answer
