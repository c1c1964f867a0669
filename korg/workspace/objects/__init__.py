"""Stores file contents and trees as git objects, in korg's own bare repository."""
