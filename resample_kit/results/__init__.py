"""The typed content of result.json. It imports no numeric library."""
