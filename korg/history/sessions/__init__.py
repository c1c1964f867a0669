"""Sums up each session from its events: its prompts, steps, tokens and state."""
