"""Compares a compiled model with its source framework, and locates a difference."""
