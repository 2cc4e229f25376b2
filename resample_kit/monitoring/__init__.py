"""Evaluating a stored model on new data."""
