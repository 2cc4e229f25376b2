"""Applying any sampler to a table with mixed column types."""
