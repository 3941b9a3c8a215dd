"""Cutline captions image archives in bulk and keeps every result open to SQL."""

__version__ = "0.1.0"
