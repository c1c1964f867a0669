"""Verifies korg-ledger@v1 and korgcert@v1 files. Nothing here prints."""
