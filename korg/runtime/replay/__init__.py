"""Replay: a recorded run is carried out again without its model, and compared step by step."""
