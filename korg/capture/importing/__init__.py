"""Importing transcripts and other programs' logs into the ledger."""
