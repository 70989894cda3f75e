"""Whole jobs on tables: fitting, evaluating, reporting and running studies."""
