"""The base of all settings.

Settings are plain frozen dataclasses, so that models train and caption where pydantic is not
installed. `load.py` validates them with pydantic, which reads the bounds declared here.
"""

from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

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
