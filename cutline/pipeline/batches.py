"""Computes rows in batches that fit the device, and blames a failure on its own photo."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TypeVar

from cutline.errors import CutlineError, PhotoError
from cutline.formats.locations import cause_of
from cutline.models.devices import is_device_error, is_out_of_memory
from cutline.progress import notice

from .stage import Compute, Photo, Row, Stage

T = TypeVar("T")
R = TypeVar("R")
Outcomes = Mapping[str, Row | Exception]


class Batcher:
    """Keeps to the largest size that has fitted, for the rest of the run."""

    def __init__(self, size: int) -> None:
        self.size = size

    def map(self, work: Callable[[Sequence[T]], R], items: Sequence[T]) -> Iterator[R]:
        """Yield what `work` makes of each batch of `items`, in order."""
        while batch := items[: self.size]:
            try:
                result = work(batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise CutlineError(
                        "The device ran out of memory on a single photo. Stop other programs "
                        "that use it, or set run.device=cpu."
                    ) from None
                self.size = len(batch) // 2
                notice(f"Out of memory. Going on with {self.size} photos at a time.")
            else:
                items = items[len(batch) :]
                yield result


def compute_each(stage: Stage, compute: Compute, photos: Sequence[Photo]) -> Outcomes:
    """Give each photo its row, or the error that it alone causes.

    A `CutlineError`, a lack of memory or the device's own error is raised, and so is any error if
    even a blank fails.
    """
    if not isinstance(found := _attempt(compute, photos), Exception):
        return found
    notice(f"The stage {stage.name} failed ({cause_of(found)}). Trying each photo alone.")
    outcomes: dict[str, Row | Exception] = {}
    for photo in photos:
        alone = _attempt(compute, [photo])
        if isinstance(alone, RuntimeError) and is_device_error(alone):
            raise alone
        outcomes |= {photo.sha256: alone} if isinstance(alone, Exception) else alone
    if all(isinstance(outcome, Exception) for outcome in outcomes.values()):
        blank = stage.blank(photos[0])
        if blank and isinstance(_attempt(compute, [blank]), Exception):
            if isinstance(found, PhotoError):
                raise CutlineError(f"The stage {stage.name} fails even on a blank: {found}.")
            raise found
    return outcomes


def with_fallback(compute: Compute, load_fallback: Callable[[], Compute]) -> Compute:
    """Give a photo that fails a second try, alone, if the fallback's models fit the device."""

    @cache
    def fallback() -> Compute | None:
        return _if_it_fits(load_fallback)

    def again(photo: Photo) -> Row | PhotoError | None:
        second = fallback()
        return _if_it_fits(lambda: second([photo])[0]) if second else None

    def both(photos: Sequence[Photo]) -> list[Row | PhotoError]:
        found = _attempt(compute, photos)
        if isinstance(found, Exception):
            if len(photos) == 1 and (row := again(photos[0])):
                return [row]
            raise found
        return [
            (again(photo) or row) if isinstance(row, PhotoError) else row
            for photo, row in zip(photos, found.values(), strict=True)
        ]

    return both


def _if_it_fits(work: Callable[[], T]) -> T | None:
    try:
        return work()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return None


def _attempt(compute: Compute, photos: Sequence[Photo]) -> dict[str, Row | PhotoError] | Exception:
    try:
        return dict(zip((photo.sha256 for photo in photos), compute(photos), strict=True))
    except Exception as error:
        if isinstance(error, CutlineError) or is_out_of_memory(error):
            raise
        return error
