"""Sampler and classifier specs, and their discovery."""
