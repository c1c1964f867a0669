"""Defines the jobs, results and messages that pass between a leader and its workers."""
