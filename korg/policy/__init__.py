"""What `[policy]` lets an agent read, write and run."""

from korg.policy.rules import Rules, Ruling

__all__ = ["Rules", "Ruling"]
