"""Verifies and exports a project's history, and makes certificates and anchors from it."""
