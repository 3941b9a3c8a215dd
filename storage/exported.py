"""Notes where captions were sent, so that a takedown can say what it cannot reach."""

from contextlib import suppress
from pathlib import Path

from cutline.formats.remote import origin

from .runs import now
from .schema.forgotten import EXPORTS
from .workspace import Workspace


def record_export(home: Workspace, kind: str, target: Path | None) -> None:
    """None is standard output. A nightly export is noted once."""
    key = {"kind": kind, "destination": origin(target) if target else "-"}
    if key not in EXPORTS.store(home).read(list(key)).to_pylist():
        with suppress(OSError):  # A workspace that cannot be written is exported as it is.
            EXPORTS.append(home, [key | {"first_at": now()}])
