"""Released import paths that have moved. Each gives the very module that it now is."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "captioners.describe": "pipeline.describe",
    "captioners.meacap.grounding": "captioners.meacap.context",
    "encoders.vectors": "vectors",
    "flows.benchmark_cells": "flows.benchmark_cell",
    "flows.benchmark_inputs": "benchmarking.inputs",
    "flows.benchmark_leaks": "benchmarking.leaks",
    "flows.benchmark_plan": "benchmarking.plan",
    "flows.cluster": "flows.engine.cluster",
    "flows.compare": "benchmarking.compare",
    "flows.doctor": "health.doctor",
    "flows.export": "exports.export",
    "flows.nic_photos": "training.photos",
    "flows.report": "report.write",
    "flows.runtime": "flows.engine.runtime",
    "flows.search": "archive.search",
    "flows.server": "flows.engine.server",
    "flows.sidecars": "exports.sidecar_export",
    "flows.sql": "storage.analyst",
    "formats.candidates": "metrics.candidates",
    "formats.exports": "exports.tables",
    "formats.graphs": "training.graphs",
    "formats.listing": "archive.listing",
    "formats.sidecars": "exports.sidecars",
    "formats.sources": "archive.sources",
    "storage.caption_tables": "storage.schema.captions",
    "storage.departures": "archive.departures",
    "storage.export_tables": "storage.schema.exports",
    "storage.nic_tables": "storage.schema.nic",
    "storage.score_tables": "storage.schema.scores",
    "storage.scores": "metrics.records",
    "storage.selection": "exports.selection",
    "storage.survey": "archive.changes",
    "tasks.batches": "pipeline.batches",
}
_ALIASES = {f"cutline.{old}": f"cutline.{new}" for old, new in MOVED.items()}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _ALIASES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_ALIASES[module.__name__])


def install() -> None:
    """The finder is asked last, and answers only for the names above."""
    sys.meta_path.append(_Aliases())
