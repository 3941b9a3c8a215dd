"""Settings from a YAML file or preset, overridden by KEY=VALUE pairs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from cutline.credentials import has_credentials, is_secret_setting, is_variable
from cutline.errors import UsageError
from cutline.formats.jsons import read_yaml
from cutline.formats.remote import local_copy

from .plugins import CAPTIONERS, STAGES, installed
from .section import Section, json_fields

S = TypeVar("S", bound=Section)
PRESETS = Path(__file__).parent / "presets"


def load_settings(
    kind: type[S],
    config: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    base: S | None = None,
    **flags: object,
) -> S:
    """Layer `config`, then `overrides` (dotted keys), then the `flags` given, over `base`."""
    base = base or kind()
    defaults, given = flatten(as_json(base)), given_settings(base, config, overrides, **flags)
    try:
        return TypeAdapter(kind).validate_python(nest(defaults | given))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"])
        if key in given and given[key] is None:  # Where null is no value, it means the default.
            return load_settings(kind, None, {k: v for k, v in given.items() if k != key}, base)
        raise UsageError(f"Setting {key} cannot be {first['input']!r}. {first['msg']}.") from None


def given_settings(
    base: Section,
    config: str | Path | None,
    overrides: Sequence[str] | Mapping[str, Any],
    **flags: object,
) -> dict[str, Any]:
    """Return, by their full dotted keys, those of `base`'s settings that these name."""
    sections = as_json(base)
    known, given = flatten(sections), {}
    pairs = [*flatten(read_config(config)).items()] if config else []
    pairs += flatten(overrides).items() if isinstance(overrides, Mapping) else map(_pair, overrides)
    pairs += ((key, value) for key, value in flags.items() if value not in (None, (), []))
    for written, value in pairs:
        name, _, leaf = written.strip().removeprefix("plugins.").partition(".")
        if "plugins" in sections and name not in sections and (own := _plugin_settings(name)):
            _refuse_secret(f"{name}.{leaf}", value)
            own_keys = flatten({name.lower().replace("-", "_"): as_json(own())})
            leaf = _known_key(f"{name}.{leaf}", own_keys).partition(".")[2]
            checked = flatten(as_json(load_settings(own, None, {leaf: value})))
            given[f"plugins.{name}.{leaf}"] = checked[leaf]
            continue
        key = _known_key(written, known)
        _refuse_secret(key, value)
        if (key, value) == ("quality", "classic"):
            raise UsageError(
                "The quality classic is gone. Use --quality fast, or `quality: fast` in a config: "
                "it is the same method, and captions made at classic count as made at fast."
            )
        if key == "run.exclude":  # A glob may hold commas.
            given[key] = list(filter(None, [value])) if isinstance(value, str) else value
        else:
            given[key] = _split_names(value) if isinstance(known[key], list) else value
    return given


def as_json(settings: Section) -> dict[str, Any]:
    """Return settings as nested JSON values, which `load_settings` takes back as overrides."""
    assert is_dataclass(settings) and not isinstance(settings, type)
    return asdict(settings, dict_factory=json_fields)


def read_config(config: str | Path) -> dict[str, Any]:
    """Read a YAML mapping from a file, or from the preset of that name."""
    presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
    path = local_copy(config)
    if not path.is_file():
        if str(config) not in presets:
            raise UsageError(f"{config} is no file and no preset ({', '.join(sorted(presets))}).")
        path = presets[str(config)]
    values = read_yaml(path)
    if not isinstance(values, dict | None):
        raise UsageError(f"{path} must hold `key: value` settings.")
    return values or {}


def _refuse_secret(key: str, value: object) -> None:
    """Settings are stored with each run and archive, and shown to Prefect."""
    if not (value and isinstance(value, str)):
        return
    if key == "api.url" and re.search("[@?]", value):
        cure = "a password or a query. Put the key in $CUTLINE_API_KEY."
    elif key == "api.key_variable" and not is_variable(value):
        cure = "the key itself. Give the name of the environment variable that does."
    elif has_credentials(value):
        cure = "a URL's password or signature. Leave that out."
    elif is_secret_setting(key.rpartition(".")[2]) and not value.startswith("$"):
        cure = f"a secret. Put it in an environment variable, and write --set '{key}=$VARIABLE'."
    else:
        return
    raise UsageError(f"{key} is stored with each run, so it cannot hold {cure}")


def _pair(pair: str) -> tuple[str, object]:
    key, equals, text = pair.partition("=")
    if not equals:
        raise UsageError(f"--set {pair} has no value. Write it as KEY=VALUE.")
    # The value stays text, which pydantic converts by the setting's type.
    return key, None if text == "null" else text


def _plugin_settings(name: str) -> type[Section] | None:
    entry = (installed(CAPTIONERS) | installed(STAGES)).get(name)
    return entry.load().settings if entry else None


def _known_key(written: str, known: Mapping[str, Any]) -> str:
    key = written.strip().lower().replace("-", "_")
    if key in known:
        return key
    inside = [name for name in known if name.startswith(f"{key}.") or name.endswith(f".{key}")]
    near = inside or get_close_matches(key, known, n=3)
    cure = (
        f"Did you mean {' or '.join(near)}?"
        if near
        else "docs/reference/settings.md lists them all."
    )
    raise UsageError(f"Unknown setting {written!r}. {cure}")


def _split_names(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return [part.strip() for name in names for part in name.split(",") if part.strip()]
    return value


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Give nested settings dotted keys, so that layers of them merge key by key."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, leaf = key.split(".")
        level = nested
        for section in sections:
            level = level.setdefault(section, {})
        level[leaf] = value
    return nested
