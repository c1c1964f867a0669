"""Confines the commands that a model runs."""
