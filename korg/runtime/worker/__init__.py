"""Worker subprocesses. A worker holds no key and writes no ledger: it reports to its leader."""
