"""A quick look at a few photos: no Prefect, and nothing stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..archive.changes import Pending
from ..captioners.base import Caption
from ..errors import UsageError
from ..formats.locations import label
from ..storage.workspace import Workspace
from .choices import Choices, standing_settings
from .executor import Executor
from .planning import plan_stages
from .stages.caption import as_caption


@dataclass(frozen=True)
class Description:
    """A photo's caption, or the reason that it has none."""

    path: Path
    caption: Caption | None = None
    failure: str | None = None


def describe(
    images: Sequence[str | Path],
    captioner: str | None = None,
    memory: Sequence[str] | None = None,
    model: Sequence[str] | None = None,
    workspace: str | Path | None = None,
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> list[Description]:
    """Caption image files, in the order given."""
    paths = [Path(p).expanduser() for p in ([images] if isinstance(images, str | Path) else images)]
    for path in paths:
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name photos, or use `cutline caption` on it.")
        if not path.is_file():
            raise UsageError(f"{path} does not exist. Check its spelling.")
    home = Workspace.open(workspace)
    settings = Choices(captioner, memory, model, config, overrides).over(
        standing_settings(home, None)
    )
    executor = Executor(plan_stages(settings, home), settings.run, stored=False)
    described: list[Description] = []
    files = [Pending(label(path.absolute()), "") for path in paths]
    executor.warm_up(files)
    for batch in executor.batches(files):
        executor.compute(batch)
        for one in batch:
            key, path = one.sha256 or "", paths[len(described)]
            row = executor.ledgers["caption"].rows([key]).get(key)
            reasons = [one.reason, *(own.failures.get(key) for own in executor.ledgers.values())]
            described.append(
                Description(
                    path, as_caption(row) if row else None, next(filter(None, reasons), None)
                )
            )
    return described
