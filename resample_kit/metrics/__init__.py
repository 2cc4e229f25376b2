"""Scores of out-of-fold predictions, and their confidence intervals."""
