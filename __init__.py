"""Cutline captions image archives in bulk and keeps every result open to SQL.

Each function is imported on first use, so `import cutline` loads neither torch nor Prefect.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import CutlineError, UsageError

if TYPE_CHECKING:
    from .captioners.describe import describe
    from .flows.analyse import analyse
    from .flows.benchmark import benchmark
    from .flows.caption import caption
    from .flows.compare import compare
    from .flows.doctor import doctor
    from .flows.export import export
    from .flows.memory import build_memory
    from .flows.ratings import import_ratings
    from .flows.report import report as write_report
    from .flows.schedule import schedule
    from .flows.score import score
    from .flows.search import search
    from .flows.sql import sql
    from .flows.train import train_cbart, train_invlm, train_parser
    from .flows.train_nic import train_nic
    from .flows.vectors import import_vectors

__version__ = "0.1.0"
__all__ = [
    "CutlineError",
    "UsageError",
    "analyse",
    "benchmark",
    "build_memory",
    "caption",
    "compare",
    "describe",
    "doctor",
    "export",
    "import_ratings",
    "import_vectors",
    "schedule",
    "score",
    "search",
    "sql",
    "train_cbart",
    "train_invlm",
    "train_nic",
    "train_parser",
    "write_report",
]

_ELSEWHERE = {
    "build_memory": "flows.memory:build_memory",
    "describe": "captioners.describe:describe",
    "import_ratings": "flows.ratings:import_ratings",
    "import_vectors": "flows.vectors:import_vectors",
    "train_cbart": "flows.train:train_cbart",
    "train_invlm": "flows.train:train_invlm",
    "train_parser": "flows.train:train_parser",
    "write_report": "flows.report:report",  # `cutline.report` is the package that draws it.
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, function = _ELSEWHERE.get(name, f"flows.{name}:{name}").partition(":")
    return getattr(import_module(f".{module}", __name__), function)
