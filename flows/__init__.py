"""Prefect flows: build a memory, train, caption, score, benchmark."""

from .. import tasks  # noqa: F401  Turns analytics off before any flow imports Prefect.
