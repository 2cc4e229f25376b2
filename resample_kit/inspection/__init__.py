"""Importances, per-row explanations and subgroup scores."""
