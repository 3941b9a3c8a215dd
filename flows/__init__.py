"""Prefect flows: build a memory, train, caption, score, benchmark."""
