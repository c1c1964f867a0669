"""Searches the prompts, replies, commands and results that were recorded."""
