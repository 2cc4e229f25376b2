"""The run directory: writing it, resuming from it and loading it."""
