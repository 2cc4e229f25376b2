"""Comparison of samplers across classifiers and tables, on shared splits."""
