"""The base of all settings.

Settings are plain frozen dataclasses, so that models train and caption where pydantic is not
installed. `load.py` validates them with pydantic, which reads the bounds declared here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")


class Section:
    """A group of settings that refuses unknown keys."""

    __pydantic_config__: ClassVar[dict[str, object]] = {"extra": "forbid", "allow_inf_nan": False}


@dataclass(frozen=True)
class NoSettings(Section):
    pass


def bounded(default: T, **bounds: float) -> T:
    """Declare a default with pydantic's bounds: `ge`, `gt`, `le`, `lt` or `multiple_of`."""
    return field(default=default, metadata=bounds)


def json_fields(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A `dict_factory` for `asdict`, which writes tuples as lists and paths as text."""
    return {name: _plain(value) for name, value in fields}


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return list(map(_plain, value))
    return str(value) if isinstance(value, Path) else value
