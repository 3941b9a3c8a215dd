"""What a saved archive does unattended: its schedule, exports, backup and notifications."""

import logging
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone_name

from cutline.configs.choices import Names
from cutline.credentials import has_credentials, without_addresses
from cutline.errors import CutlineError, UsageError, hides_interrupt, unknown_name
from cutline.formats.remote import output_path
from cutline.storage.backups import backup_place
from cutline.storage.private import is_withheld, shown
from cutline.storage.runs import now

OPTIONS = ("cron", "timezone", "export", "export_status", "naming", "notify", "backup")
"""What `Routine.changed` takes."""

_NONE = "none"
_BESIDE_PHOTOS = ("txt", "xmp")
_EXPORTS = (*_BESIDE_PHOTOS, "coco", "csv", "embedded", "jsonl", "parquet")
_NAMINGS = ("stem", "full")
_STATUSES = ("approved", "edited", "unreviewed", _NONE)
_BLOCK = "prefect:"


@dataclass(frozen=True)
class Routine:
    cron: str | None = None
    timezone: str | None = None
    """None follows the machine's."""
    scheduled_at: datetime | None = None
    """When the schedule was set. No time before that counts as missed."""
    exports: list[str] = field(default_factory=list)
    """Each is KIND or KIND=PATH."""
    export_status: str | None = None
    """If given, only captions of this status in review are exported."""
    naming: str = "stem"
    notify: list[str] = field(default_factory=list, repr=False)
    """Apprise URLs, which hold passwords; Apprise's configuration files; and Prefect's blocks."""
    backup: str | None = None
    """Where the workspace is backed up after each run."""

    def changed(
        self,
        cron: str | None = None,
        timezone: str | None = None,
        export: Names = None,
        export_status: str | None = None,
        naming: str | None = None,
        notify: Names = None,
        backup: str | Path | None = None,
    ) -> "Routine":
        """What is not named stays, and `none` clears."""
        if naming not in (None, *_NAMINGS):
            raise unknown_name("naming", str(naming), _NAMINGS)
        if export_status not in (None, *_STATUSES):
            raise unknown_name("status", str(export_status), _STATUSES)
        new = Routine(
            _single(cron, self.cron),
            _single(timezone, self.timezone),
            self.scheduled_at,
            self.exports if export is None else [_export(one) for one in _listed(export)],
            _single(export_status, self.export_status),
            naming or self.naming,
            self.notify if notify is None else [_target(one) for one in _listed(notify)],
            self.backup if backup is None else None if backup == _NONE else backup_place(backup),
        )
        find_zone(new.timezone)
        if new.cron is not None:
            next_time(new.cron, new.timezone)
        same = (new.cron, new.timezone) == (self.cron, self.timezone)
        return new if same else replace(new, scheduled_at=now())

    def due(self, last_start: datetime | None) -> datetime | None:
        """The first time after the last run began. However many have passed, that is one run."""
        if not (self.cron and self.scheduled_at):
            return None
        since = max(self.scheduled_at, last_start or self.scheduled_at)
        return next_time(self.cron, self.timezone, since)


def _single(given: str | None, before: str | None) -> str | None:
    return before if given is None else None if given == _NONE else given


def _listed(given: str | Sequence[str]) -> list[str]:
    return [one for one in ([given] if isinstance(given, str) else given) if one != _NONE]


def _export(written: str) -> str:
    kind, _, output = written.partition("=")
    if kind not in _EXPORTS:
        raise unknown_name("export", kind, _EXPORTS)
    if not (output or kind in _BESIDE_PHOTOS):
        raise UsageError(f"The export {kind} needs a place. Write --export {kind}=PATH.")
    if has_credentials(output):
        raise UsageError(f"{output} holds a password. Put it in fsspec's settings instead.")
    return f"{kind}={output_path(output).absolute()}" if output else kind


def find_zone(name: str | None) -> ZoneInfo:
    """Without a name, this machine's."""
    try:
        return ZoneInfo(name or get_localzone_name() or "UTC")
    except (KeyError, ValueError, OSError):
        if name is None:
            return ZoneInfo("UTC")
        raise UsageError(f"Unknown time zone {name!r}. Use a name like Europe/Oslo.") from None


def next_time(cron: str, zone: str | None, after: datetime | None = None) -> datetime:
    after = (after or now()).astimezone(find_zone(zone))
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        # In the hour that autumn repeats, CronSim gives a time's first coming even if that is past.
        return next(time for time in CronSim(cron, after) if time.timestamp() > after.timestamp())
    except (CronSimError, StopIteration) as error:
        raise no_schedule(cron, str(error) or "it never comes") from None


def no_schedule(cron: str, cause: str) -> UsageError:
    return UsageError(
        f"{cron!r} is no cron schedule ({cause}). For 02:00 every night, write '0 2 * * *'."
    )


def _target(written: str) -> str:
    """Return a target as it is stored."""
    from apprise import Apprise

    _quieten_apprise()
    if written.startswith(_BLOCK) and written.count("/") == 1:
        return written
    if "://" in written and Apprise().add(written):
        return written
    if "://" not in written and (file := Path(written).expanduser()).is_file():
        return str(file.absolute())
    named = (
        shown(written) if re.match(r"[\w+-]+://", written) else re.sub("[:@].+", ":...", written)
    )
    raise UsageError(
        f"Nobody can be notified at {named}. Give an Apprise URL, such as "
        f"mailto://USER:PASSWORD@HOST, a file of them, or {_BLOCK}BLOCK-TYPE/NAME."
    )


def send(
    targets: Sequence[str], news: str, body: str, by_block: Callable[[str, str, str], None]
) -> list[str]:
    """Try every target, and say what went wrong with those that could not be reached."""
    title, faults = f"Cutline on {platform.node()}: {news}", []
    _quieten_apprise()
    for target in targets:
        deliver = by_block if target.startswith(_BLOCK) else _by_apprise
        try:
            deliver(target.removeprefix(_BLOCK), title, body)
        except Exception as error:  # Each service has errors of its own.
            if hides_interrupt(error):
                raise KeyboardInterrupt from error
            faults.append(f"{shown(target)} could not be notified: {without_addresses(str(error))}")
    return faults


def _by_apprise(target: str, title: str, body: str) -> None:
    from apprise import Apprise, AppriseConfig, NotifyFormat, NotifyType

    if is_withheld(target):
        raise CutlineError(
            "its address is in the workspace's private/secrets.json, which is missing or cannot "
            "be read. Give it again with `cutline archive set NAME --notify URL`."
        )
    services = Apprise(target if "://" in target else AppriseConfig(Path(target).as_uri()))
    # As text, or a file's name could put markup into a mail.
    if not services.notify(body, title, NotifyType.FAILURE, NotifyFormat.TEXT):
        raise CutlineError("it did not take the message. Check its address and password.")


def _quieten_apprise() -> None:
    """Its log quotes URLs, and would reach Prefect's or the calling program's."""
    logging.getLogger("apprise").propagate = False
