"""Typed settings and YAML presets."""
