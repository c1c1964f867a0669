"""Recording an agent through its client's hooks. Importing this package loads nothing else."""
