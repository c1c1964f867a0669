"""Steers runs from outside: their modes, leases, approvals and aborts."""
