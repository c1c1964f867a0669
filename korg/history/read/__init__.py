"""Answers questions about a ledger: its timeline, its entries and the files at any event."""
