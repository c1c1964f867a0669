"""Proof for other people, made from the history of a project."""
