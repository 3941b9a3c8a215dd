"""The workspace: Parquet shards, FAISS indexes, checkpoints and DuckDB."""
