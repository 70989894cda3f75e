"""Estimating the error on new rows: cross-validation, scores and the report."""
