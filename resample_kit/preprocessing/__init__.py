"""Fitted transformers from parsed values to feature matrices."""
