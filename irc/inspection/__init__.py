"""Describes a model, and what irc supports."""
