"""Frees disk space with `korg gc`, and erases leaks with `korg forget`."""
