"""Saved models and tables."""
