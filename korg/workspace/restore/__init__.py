"""Turns a stored snapshot back into files on disk."""
