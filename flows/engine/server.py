"""A private Prefect server on loopback, which never outlives the process that started it.

Prefect's own temporary server survives a kill of its parent, receives the terminal's Ctrl-C
before the flow can report, and prints to the console. This one waits for its input to close.
"""

import atexit
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from functools import cache

from filelock import FileLock

from ...errors import CutlineError

_START_SECONDS = 600
_STOP_SECONDS = 5


@dataclass(frozen=True)
class Server:
    url: str
    auth: str


@cache
def local_server(scheduler: bool = False) -> Server:
    """Start this process's server, once. It keeps its history in Prefect's usual database."""
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = f"{bypass},127.0.0.1" if bypass else "127.0.0.1"
    settings.home.mkdir(parents=True, exist_ok=True)
    with (
        FileLock(settings.home / "cutline-start.lock"),  # Two first starts would both migrate.
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.TemporaryFile() as log,
    ):
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        server = Server(address, f"cutline:{secrets.token_hex(16)}")
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno()), str(int(scheduler))],
            env=os.environ
            | settings.to_environment_variables(exclude_unset=True)
            | {
                "PREFECT_SERVER_API_AUTH_STRING": server.auth,
                "PREFECT_SERVER_UI_ENABLED": "false",
                "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            },
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        atexit.register(_stop, process)
        listener.close()
        if not _answers(server):
            process.kill()
            log.seek(0)
            lines = log.read().decode(errors="replace").strip().splitlines() or ["no answer"]
            cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
            raise CutlineError(
                f"Prefect's server did not start ({cause[:200]}).\n"
                f"Check {settings.home}, or set PREFECT_HOME to another folder."
            )
    return server


def is_private() -> bool:
    """Whether this process has started a server of its own, which other machines cannot reach."""
    return local_server.cache_info().currsize > 0


def _answers(server: Server) -> bool:
    """The socket already listens, so one request waits until the server is up or has died."""
    import httpx

    try:
        return httpx.get(f"{server.url}/health", timeout=_START_SECONDS, trust_env=False).is_success
    except httpx.TransportError:
        return False


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.communicate()


def _serve(descriptor: int, scheduler: bool) -> None:
    orphaned = threading.Event()

    def watch() -> None:
        os.read(0, 1)
        orphaned.set()
        time.sleep(_STOP_SECONDS)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()

    import uvicorn
    from prefect.server.api.server import create_app

    class Tied(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            return orphaned.is_set() or await super().on_tick(counter)

    config = uvicorn.Config(create_app(ephemeral=not scheduler, final=True), log_level="error")
    Tied(config).run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "1")
