"""The `flow` decorator, and the Prefect server behind it.

A public function checks its arguments and makes a plan, and only then calls its flow. Prefect is
imported and started by that call, so a mistake is reported at once:

    def train(name, ...):
        plan = plan_training(name, ...)     # raises UsageError
        return _train(plan)

    @flow("train")
    def _train(plan):
        name_run(plan.name)                 # see display.py
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from filelock import Timeout

from cutline.errors import CutlineError, hides_interrupt
from cutline.storage.workspace import Workspace
from cutline.tasks.runtime import Opaque

from .display import showing_progress
from .server import is_private, local_server, start_early, without_analytics

P = ParamSpec("P")
R = TypeVar("R")


def flow(name: str, part_of: str | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Run a function as a Prefect flow, or as a subflow if another flow calls it.

    In a deployed flow called `name` or `part_of`, it is part of that run. Arguments, results and
    exceptions pass through untouched.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            start_early()
            import prefect
            from prefect.context import FlowRunContext

            if (
                (outer := FlowRunContext.get())
                and outer.flow
                and outer.flow.name in (name, part_of)
            ):
                return function(*args, **kwargs)  # Its deployment has already begun the run.

            @returning_errors
            def body() -> Any:
                with showing_progress():
                    return Opaque(function(*args, **kwargs))

            tracked = prefect.Flow(
                body, name=name, description=function.__doc__, persist_result=False
            )
            try:
                with connected():
                    result: R = tracked().value
            except Exception as error:
                if hides_interrupt(error):
                    raise KeyboardInterrupt from error
                raise
            return result

        return call

    return decorate


def returning_errors(function: Callable[P, Any]) -> Callable[P, Any]:
    """Let a flow fail by returning its error, which Prefect then raises for the flow's caller.

    One that the flow raised would be pickled to disk, with any password in it, even though results
    are not persisted. The private server is told only its type, since it may name a photo.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        from prefect import get_run_logger
        from prefect.states import Failed

        try:
            return function(*args, **kwargs)
        except Exception as error:
            if is_private():
                return Failed(data=error, message=type(error).__name__)
            get_run_logger().exception("Encountered exception during execution: %r", error)
            return Failed(data=error, message=f"{type(error).__name__}: {error}")

    return call


def notify_block(name: str, title: str, body: str) -> None:
    """Send a message through a notification block, named as TYPE/NAME."""
    without_analytics()
    from prefect.blocks.abstract import NotificationBlock
    from prefect.blocks.core import Block
    from prefect.settings import get_current_settings
    from prefect.utilities.asyncutils import run_coro_as_sync

    if not get_current_settings().api.url:
        raise CutlineError("blocks are kept on your own Prefect server. Set PREFECT_API_URL.")

    async def tell() -> None:
        block: object = await Block.aload(name)
        if not isinstance(block, NotificationBlock):
            raise CutlineError("it is no notification block.")
        with block.raise_on_failure():
            await block.notify(body, title)

    run_coro_as_sync(tell())


@contextmanager
def connected(scheduler: bool = False) -> Iterator[None]:
    """Point Prefect at the user's server, else at one of our own, and keep it off the console."""
    from prefect import settings
    from prefect.context import FlowRunContext

    if FlowRunContext.get() is not None:
        yield
        return
    with _quiet():
        if url := settings.get_current_settings().api.url:
            _require_answer(url)
            yield
            return
        server = local_server(scheduler)
        with settings.temporary_settings(
            {settings.PREFECT_API_URL: server.url, settings.PREFECT_API_AUTH_STRING: server.auth}
        ):
            yield


@contextmanager
def _quiet() -> Iterator[None]:
    """Prefect's logs still reach its server; they only stop short of the console."""
    import prefect.main  # noqa: F401  Sets logging up, which would undo what follows.

    for service in ("EventsWorker", "APILogWorker"):  # They speak up as the process exits.
        logging.getLogger(service).setLevel(logging.ERROR)
    logger, sink = logging.getLogger("prefect"), logging.NullHandler()
    before, logger.propagate = logger.propagate, False
    logger.addHandler(sink)
    try:
        yield
    finally:
        logger.removeHandler(sink)
        logger.propagate = before


def _require_answer(url: str) -> None:
    from prefect.client.orchestration import get_client

    # Without entering the client, which would first ask the server for its version.
    if error := get_client(sync_client=True).api_healthcheck():
        raise CutlineError(
            f"The Prefect server at {url} does not answer ({error}).\n"
            "Start it, or unset PREFECT_API_URL so that Cutline starts its own."
        )


@contextmanager
def turn(home: Workspace, deployment: str, flow_run: str, wait: bool) -> Iterator[bool]:
    """Say whether a deployment's run may go on. Without `wait`, it may not while another runs.

    A slot in Prefect's concurrency limits outlives a killed worker, but a lock is released with its
    holder. The runs of workers that died are closed.
    """
    marks = home.create().root / "locks" / "flow-runs"
    with ExitStack() as held:
        held.enter_context(home.lock(f"flow-runs/{flow_run}"))
        (mark := marks / f"{flow_run}.begun").touch()
        held.callback(mark.unlink, missing_ok=True)
        for other in set(marks.glob("*.begun")) - {mark}:
            with suppress(Timeout), home.lock(f"flow-runs/{other.stem}").acquire(timeout=0):
                if other.exists():  # Else it has just ended.
                    _mark_crashed(UUID(other.stem))
                    other.unlink()
        lock = home.lock(f"deployment-{deployment}")
        with suppress(Timeout):
            held.enter_context(lock.acquire(timeout=-1 if wait else 0))
        yield lock.is_locked


def _mark_crashed(flow_run: UUID) -> None:
    from prefect.client.orchestration import get_client
    from prefect.exceptions import ObjectNotFound
    from prefect.states import Crashed

    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        if (state := client.read_flow_run(flow_run).state) and not state.is_final():
            client.set_flow_run_state(flow_run, Crashed(message="It was killed."), force=True)
