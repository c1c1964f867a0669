"""Putting korg's hooks into an agent's settings, checking on them and taking them out again."""
