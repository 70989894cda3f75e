"""Models on disk: their states, the archive that holds them, and migrations."""
