"""Local, SSH and SLURM clusters: a scheduler in this process, and supervised workers under TLS."""
