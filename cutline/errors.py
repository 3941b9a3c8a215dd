"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable

from .credentials import without_credentials

COPIED_FROM: dict[str, str] = {}
"""By the path of each input that was fetched, its URL."""


def for_the_user(message: str) -> str:
    """Name each input as the user did, and show no password."""
    for copy, url in reversed(list(COPIED_FROM.items())):
        message = message.replace(copy, url)
    return without_credentials(message)


class CutlineError(Exception):
    """The job failed. The message names the file, the cause and the cure."""

    exit_status = 1

    def __str__(self) -> str:
        return for_the_user(super().__str__())

    def __repr__(self) -> str:  # Prefect's log stores this.
        return f"{type(self).__name__}({str(self)!r})"


class UsageError(CutlineError):
    """The call itself is wrong: a missing path, an unknown name, a bad setting."""

    exit_status = 2


class PhotoError(Exception):
    """A stage or captioner cannot take one photo. It may be returned in place of a result."""


def unknown_name(kind: str, name: str, valid: Iterable[str], cure: str = "") -> UsageError:
    """Build the error for a name that does not exist, listing those that do."""
    names = ", ".join(sorted(valid))
    choices = f"Choose from: {names}." if names else "There are none yet."
    return UsageError(f"Unknown {kind} {name!r}. {choices} {cure}".strip())


def hides_interrupt(error: BaseException) -> bool:
    """Whether an error is only a library's stumble over Ctrl-C, as Prefect's is amid a set-up."""
    if type(error) is RuntimeError and str(error) == "Query interrupted":  # DuckDB's.
        return True
    earlier = None if isinstance(error, CutlineError) else error.__context__
    while earlier is not None and not isinstance(earlier, KeyboardInterrupt):
        earlier = earlier.__context__
    return earlier is not None
