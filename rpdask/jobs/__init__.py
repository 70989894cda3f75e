"""Whole jobs on files, which the command line runs."""
