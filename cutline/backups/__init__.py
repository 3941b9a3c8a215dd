"""Copies what a workspace cannot make again to a folder or a URL, and brings it back."""
