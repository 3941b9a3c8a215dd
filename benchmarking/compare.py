"""Compares two scored runs. It only reads, so it needs no Prefect."""

from pathlib import Path

from ..configs.scoring import BootstrapSettings
from ..metrics.comparison import Comparison, compare_runs
from ..metrics.names import expand_metrics
from ..metrics.records import find_run_id, read_scored_runs
from ..storage.workspace import Workspace


def compare(
    first: str,
    second: str,
    dataset: str | None = None,
    metric: str | None = None,
    top: int = 5,
    workspace: str | Path | None = None,
) -> Comparison:
    """Return the second run's scores minus the first's, and the `top` photos each way."""
    home = Workspace.open(workspace)
    ranked_by = expand_metrics([metric])[-1] if metric else None
    run_ids = [find_run_id(home, run, dataset) for run in (first, second)]
    a, b = read_scored_runs(home, run_ids, dataset)
    return compare_runs(a, b, ranked_by, top, BootstrapSettings())
