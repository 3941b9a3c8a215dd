"""A private Prefect server on loopback, which never outlives the process that started it.

Prefect's own temporary server survives a kill of its parent, receives the terminal's Ctrl-C
before the flow can report, and prints to the console. This one waits for its input to close.
"""

import atexit
import gc
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from functools import cached_property

from cutline.errors import CutlineError

NO_ANALYTICS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
"""Prefect reads these as it is imported."""

_STOP_SECONDS = 5
_USER = "cutline-private:"
_servers: dict[bool, "Server"] = {}


class Server:
    """It starts in the background. Asking for its `url` waits until it is up."""

    def __init__(self, scheduler: bool) -> None:
        bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = f"{bypass},127.0.0.1" if bypass else "127.0.0.1"
        self.auth = _USER + secrets.token_hex(16)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the server.
        own = {
            "PREFECT_SERVER_API_AUTH_STRING": self.auth,
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(int(scheduler))],
            env=os.environ | own,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )
        atexit.register(self._process.communicate)

    @cached_property
    def url(self) -> str:
        assert self._process.stdout
        if port := self._process.stdout.readline().decode().strip():
            return f"http://127.0.0.1:{port}/api"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines() or ["no answer"]
        cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
        raise CutlineError(
            f"Prefect's server did not start ({cause[:200]}).\n"
            "Check the folder ~/.prefect, or set PREFECT_HOME to another."
        )


def local_server(scheduler: bool = False) -> Server:
    """Start this process's server, once."""
    if scheduler not in _servers:
        _servers[scheduler] = Server(scheduler)
    return _servers[scheduler]


def without_analytics() -> None:
    for name, value in NO_ANALYTICS.items():
        os.environ.setdefault(name, value)


def start_early(scheduler: bool = False) -> None:
    """Turn analytics off, and start a server if one will be needed, before Prefect is imported."""
    without_analytics()
    if not has_own_server():
        local_server(scheduler)


def has_own_server() -> bool:
    """Whether the user has named a server. Until Prefect is imported, its profiles are not seen."""
    if settings := sys.modules.get("prefect.settings"):
        return bool(settings.get_current_settings().api.url)
    return bool(os.environ.get("PREFECT_API_URL"))


def is_private() -> bool:
    """Whether Prefect is pointed at a private server: this process's, or one that it inherited."""
    from prefect.settings import get_current_settings

    auth = get_current_settings().api.auth_string
    return auth is not None and auth.get_secret_value().startswith(_USER)


def _serve(scheduler: bool) -> None:
    orphaned, started = threading.Event(), threading.Event()

    def watch() -> None:
        os.read(0, 1)
        orphaned.set()
        time.sleep(_STOP_SECONDS if started.is_set() else 0)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    gc.disable()  # Starting makes millions of objects, and no garbage.

    import uvicorn
    from filelock import FileLock
    from prefect import settings

    home = settings.get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / "cutline-start.lock")  # Two first starts would both migrate.
    listener = socket.create_server(("127.0.0.1", 0))

    class Tied(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            if not started.is_set():
                lock.release()
                gc.freeze()
                gc.enable()
                started.set()
                print(listener.getsockname()[1], file=answer, flush=True)
            return orphaned.is_set() or await super().on_tick(counter)

    # A database of its own: starting would migrate the user's to this version of Prefect.
    database = f"sqlite+aiosqlite:///{home / 'cutline.db'}"
    with settings.temporary_settings({settings.PREFECT_API_DATABASE_CONNECTION_URL: database}):
        from prefect.server.api.server import create_app

        config = uvicorn.Config(create_app(ephemeral=not scheduler, final=True), log_level="error")
        lock.acquire()
        Tied(config).run([listener])
    os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1] == "1")
