"""Checks of the machine and the workspace."""
