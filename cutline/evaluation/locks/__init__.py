"""Lock files, with which a benchmark is computed again on another machine."""
