"""Prefect tasks: thin wrappers that each handle one shard."""
