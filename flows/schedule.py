"""Scheduled captioning on one machine."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from ..archive.presence import check_sources
from ..archive.saved import by_archive
from ..configs.load import differences
from ..errors import UsageError
from ..hashing import digest
from ..pipeline.choices import Choices, standing_settings
from ..pipeline.planning import archive_stages
from ..progress import notice
from ..storage.workspace import Workspace
from .engine.runtime import connected
from .engine.server import start_early


def schedule(
    paths: str | Path | Sequence[str | Path],
    cron: str,
    timezone: str | None = None,
    captioner: str | None = None,
    memory: str | Sequence[str] | None = None,
    model: str | Sequence[str] | None = None,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    workspace: str | Path | None = None,
    *,
    stages: Sequence[str] = (),
    without: Sequence[str] = (),
    exclude: str | Sequence[str] | None = None,
) -> None:
    """Serve a deployment that captions `paths` at the times `cron` gives, until interrupted."""
    home, zone = Workspace.open(workspace), timezone or _local_zone()
    first = _first_time(cron, zone)
    choices = Choices(captioner, memory, model, config, overrides, stages, without, exclude)
    sources = check_sources(paths, home)
    changed: dict[str, Any] = {}
    for archive, _ in by_archive(home, sources):
        standing = standing_settings(home, archive)
        settings = choices.over(standing)
        archive_stages(settings, home)
        # The rest is looked up at each run, so that it follows `cutline archive set`.
        changed |= differences(standing, settings)
    parameters = {
        "paths": list(map(str, sources)),
        "overrides": changed,
        "workspace": str(home.root),
    }

    start_early(scheduler=True)
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from .deployments import caption

    # Each run is a process of its own, which reports through its summary and its errors.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with connected(scheduler=True):
        notice(f"Captioning at {cron!r} ({zone}), first at {first:%Y-%m-%d %H:%M}. Ctrl-C stops.")
        caption.serve(
            name=f"schedule-{digest(parameters)[:8]}",
            schedule=Cron(cron, timezone=zone),
            parameters=parameters,
            limit=1,
            print_starting_message=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


def _first_time(cron: str, zone: str) -> datetime:
    try:
        now = datetime.now(ZoneInfo(zone))
    except (KeyError, ValueError, OSError):
        raise UsageError(f"Unknown time zone {zone!r}. Use a name like Europe/Oslo.") from None
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        return next(CronSim(cron, now))
    except (CronSimError, StopIteration) as error:
        raise UsageError(
            f"{cron!r} is no cron schedule ({str(error) or 'it never comes'}). "
            "For 02:00 every night, write '0 2 * * *'."
        ) from None


def _local_zone() -> str:
    named = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime")
    name = named.rpartition("zoneinfo/")[2]
    return name if name in available_timezones() else "UTC"
