"""Runs a campaign: plans, builds in worktrees, measures, and lands only what passes."""
