"""Reads the user's git repository, and writes korg's own throwaway checkouts."""
