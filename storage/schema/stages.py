"""Which stages each run had, where they failed, and what archives and folders have chosen."""

import pyarrow as pa

from cutline.storage.tables import TIME, Table, log_table

_TEXT = pa.string()

# The caption's recipe is in `runs`.
RUN_STAGES = Table(
    "run_stages",
    pa.schema([("run_id", _TEXT), ("stage", _TEXT), ("recipe", _TEXT)]),
    ("run_id", "stage"),
)

# The vocabularies that a run was told to do without. Its photos lose their earlier terms of those.
DROPPED_STAGES = Table(
    "dropped_stages", pa.schema([("run_id", _TEXT), ("stage", _TEXT)]), ("run_id", "stage")
)

# The other recipes whose rows served a run's stage. Its own has the rank 0, and is the best.
ACCEPTED_RECIPES = Table(
    "accepted_recipes",
    pa.schema([("run_id", _TEXT), ("stage", _TEXT), ("accepted", _TEXT), ("rank", pa.int64())]),
    ("run_id", "stage", "accepted"),
)

# An entry without a reason ends a failure.
STAGE_FAILURES = log_table(
    "stage_failures",
    [(name, _TEXT) for name in ("stage", "recipe", "sha256", "reason", "run_id")],
)

ARCHIVES = log_table(
    "archives",
    [
        ("name", _TEXT),
        ("created_at", TIME),  # Tells an archive from a removed one of the same name.
        ("removed", pa.bool_()),
        ("paths", pa.list_(_TEXT)),
        ("roots", pa.list_(_TEXT)),  # Those of its paths that it holds whole.
        ("scope", _TEXT),
        ("settings", _TEXT),
        ("cron", _TEXT),
        ("timezone", _TEXT),
        ("scheduled_at", TIME),
        ("exports", pa.list_(_TEXT)),
        ("naming", _TEXT),
        ("notify", pa.list_(_TEXT)),  # Of a URL, only the scheme. See storage/private.py.
        ("export_status", _TEXT),
        ("backup", _TEXT),
    ],
)

ARCHIVE_RUNS = log_table(
    "archive_runs",
    [
        ("archive", _TEXT),
        *((name, TIME) for name in ("created_at", "started_at", "finished_at")),
        *((name, _TEXT) for name in ("run_id", "error", "warning")),
        ("refused", pa.int64()),
    ],
)

# The recipes that an archive's settings have come to. They change when, say, its memory grows.
ARCHIVE_RECIPES = log_table(
    "archive_recipes",
    [("name", _TEXT), ("created_at", TIME), ("stage", _TEXT), ("recipe", _TEXT)],
)


# For paths outside any saved archive. `settings` has only what was given.
FOLDERS = log_table("folders", [("source", _TEXT), ("settings", _TEXT)])

# See storage/recipes.py.
RECIPES = log_table("recipes", [("recipe", _TEXT), ("chosen", _TEXT), ("defaults", _TEXT)])

# Recipes of formats 1 and 2 whose `confidence` was on other scales. Views show it as null.
UNCALIBRATED = Table(
    "uncalibrated", pa.schema([("recipe", _TEXT), ("judged", pa.bool_())]), ("recipe",)
)
