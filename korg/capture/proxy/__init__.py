"""Passive capture: forward a client's model traffic, and record what it shows."""
