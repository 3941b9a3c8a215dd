"""The workspace's tables, in the modules here, and its views, in the SQL files."""
