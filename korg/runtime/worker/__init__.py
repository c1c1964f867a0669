"""Runs workers as subprocesses. A worker writes no ledger: it reports each call to its leader."""
