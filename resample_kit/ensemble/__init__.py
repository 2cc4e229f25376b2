"""Combining fitted classifiers into one calibrated probability."""
