"""Carries out a recorded run again without its model, and compares it step by step."""
