"""The automatic ensemble: its members, their trial on held-out rows, and their blend."""
