"""A campaign: plan, build in worktrees, measure, and land only what holds up."""
