"""What one stage has done: its rows and its failures, stored or waiting to be."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cutline.errors import CutlineError, PhotoError
from cutline.formats.locations import cause_of, label
from cutline.storage.schema.stages import STAGE_FAILURES
from cutline.storage.shards import KeyIndex

from .batches import Outcomes
from .stage import Row, Stage

Mask = NDArray[np.bool_]


class Ledger:
    def __init__(self, stage: Stage, inputs: Sequence["Ledger"], stored: bool, retry: bool) -> None:
        """Unless `stored`, the workspace is not read. With `retry`, no failure stands."""
        self.stage, self.inputs = stage, inputs
        self.indexes = {one: KeyIndex(stage.store(one)) for one in stage.recipes if stored}
        self.earlier_failures = failures(stage) if stored else {}
        self.failures = {} if retry else dict(self.earlier_failures)
        self.fresh: dict[str, Row | Exception] = {}

    def refresh(self) -> None:
        """Take in what has been stored, by any process."""
        for index in self.indexes.values():
            index.refresh()

    def recipe_for(self, sha256: str) -> str:
        """The recipe of the row that would be made now, from the rows that serve as its inputs."""
        if len(self.stage.recipes_by_inputs) == 1:
            return self.stage.recipe
        inputs = tuple(other.serving(sha256) or other.stage.recipe for other in self.inputs)
        return self.stage.recipes_by_inputs[inputs]

    def serving(self, sha256: str) -> str | None:
        """The recipe of the row that serves an image, if it has one."""
        if (outcome := self.fresh.get(sha256)) is not None:
            return None if isinstance(outcome, Exception) else self.recipe_for(sha256)
        recipes = (self.recipe_for(sha256), *self.stage.accepted)
        return next((one for one in recipes if sha256 in self.indexes.get(one, ())), None)

    def has(self, sha256: str) -> bool:
        return self.serving(sha256) is not None

    def failed(self, sha256: str) -> bool:
        return sha256 in self.failures and not self.has(sha256)

    def failed_anew(self, sha256: str) -> bool:
        return self.failures[sha256] != self.earlier_failures.get(sha256)

    def add(self, outcomes: Outcomes) -> None:
        self.fresh |= outcomes
        for key in outcomes:
            self.failures.pop(key, None)
        self.failures |= {k: _reason(e) for k, e in outcomes.items() if isinstance(e, Exception)}

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.fresh.pop(key, None)
            self.failures.pop(key, None)

    def rows(self, keys: Iterable[str]) -> dict[str, Row]:
        served = list(filter(self.has, keys))
        if len(rows := self.sound_rows(served)) < len(served):
            raise OSError("Stored rows turned out to be damaged, and must be made again.")
        return rows

    def sound_rows(self, keys: Iterable[str]) -> dict[str, Row]:
        """An image whose stored row turns out to be damaged has none from then on."""
        wanted = {key: recipe for key in keys if (recipe := self.serving(key))}
        rows = {
            k: row for k in wanted if not isinstance(row := self.fresh.get(k), Exception | None)
        }
        for recipe in {wanted[key] for key in wanted if key not in rows}:
            keys = [key for key in wanted if wanted[key] == recipe and key not in rows]
            rows |= self.indexes[recipe].rows(keys)
        return rows

    def drop_if_broken(self) -> Exception | None:
        """Return the error of a stage that fails on several photos, and has never done one."""
        errors = [e for e in self.fresh.values() if isinstance(e, Exception)]
        unforeseen = [error for error in errors if not isinstance(error, PhotoError)]
        proven = len(errors) < len(self.fresh) or self.indexes.get(self.stage.recipe)
        if len(unforeseen) > 1 and not proven:
            self.failures = {k: v for k, v in self.failures.items() if k not in self.fresh}
            self.fresh = {}
            return unforeseen[0]
        return None

    def save(self, run_id: str | None) -> int:
        """Count the rows stored. Failures end first, so a stop between leaves only work to do."""
        stage = self.stage
        common = {"recipe": stage.recipe, "run_id": run_id}
        reasons = {key: self.failures[key] if self.failed(key) else None for key in self.fresh}
        news = {key: why for key, why in reasons.items() if why != self.earlier_failures.get(key)}
        entries = [
            {"stage": stage.name, "sha256": k, "reason": v} | common for k, v in news.items()
        ]
        STAGE_FAILURES.append(stage.setup.workspace, entries, stage.recipe)
        parts = defaultdict(list)
        for key, row in self.rows(self.fresh).items():
            recipe = self.recipe_for(key)
            parts[recipe].append({**row, "recipe": recipe, "sha256": key, "run_id": run_id})
        for recipe, rows in parts.items():
            store = stage.store(recipe)
            try:
                store.write(pa.Table.from_pylist(rows, store.schema))
            except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                raise CutlineError(
                    f"The rows of {stage.name} do not fit its table: {error}"
                ) from None
        self.refresh()
        self.fresh = {}
        return sum(map(len, parts.values()))


def failures(stage: Stage) -> dict[str, str]:
    """By image, why a stage last failed on it with this recipe."""
    log = STAGE_FAILURES.store(stage.setup.workspace, stage.recipe).read().sort_by("entry")
    latest = dict(zip(log["sha256"].to_pylist(), log["reason"].to_pylist(), strict=True))
    return {key: reason for key, reason in latest.items() if reason}


def outstanding(stages: Sequence[Stage], retry: bool, sha256: pa.ChunkedArray) -> tuple[Mask, Mask]:
    """The anti-join. Say of each image whether a stage has work left, and whether one failed."""
    lacking, failed = np.zeros((2, len(sha256)), bool)
    held_up: dict[str, Mask] = {}
    for stage, undone in undone_by_stage(stages, sha256).items():
        blocked = undone & _among(sha256, [] if retry else [list(failures(stage))])
        for name in stage.reads.stages:
            blocked |= held_up[name]
        held_up[stage.name] = blocked
        lacking |= undone & ~blocked
        failed |= blocked
    return lacking, failed


def undone_by_stage(stages: Sequence[Stage], sha256: pa.ChunkedArray) -> dict[Stage, Mask]:
    serving: dict[str, NDArray[np.intp]] = {}
    for stage in stages:
        serving[stage.name] = _serving(stage, [serving[s.name] for s in stage.inputs], sha256)
    return {stage: serving[stage.name] < 0 for stage in stages}


def _serving(
    stage: Stage, inputs: Sequence[NDArray[np.intp]], sha256: pa.ChunkedArray
) -> NDArray[np.intp]:
    """`Ledger.serving` for all images at once, as places in `stage.recipes`, or -1."""
    places = [stage.recipes.index(recipe) for recipe in stage.recipes_by_inputs.values()]
    by_inputs = np.reshape(places, [len(other.recipes) for other in stage.inputs])
    due = by_inputs[tuple(np.maximum(place, 0) for place in inputs)]
    serving = np.full(len(sha256), -1)
    for place, recipe in enumerate(stage.recipes):
        shards = stage.store(recipe).scan(["sha256"])
        stored = _among(sha256, [chunk for rows in shards for chunk in rows[0].chunks])
        serves = (due == place) | (recipe in stage.accepted)
        serving[stored & serves & (serving < 0)] = place
    return serving


def _among(sha256: pa.ChunkedArray, parts: Sequence[Iterable[str]]) -> Mask:
    return np.asarray(pc.is_in(sha256, pa.chunked_array(parts, pa.string())), bool)


def _reason(error: Exception) -> str:
    kind = "" if isinstance(error, PhotoError) else f"{type(error).__name__}: "
    return label(f"{kind}{cause_of(error)}")
