"""Prefect tasks: thin, one per shard, with retries."""
