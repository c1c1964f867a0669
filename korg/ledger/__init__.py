"""The signed hash chain: its canonical form, its files, and how anyone checks it."""
