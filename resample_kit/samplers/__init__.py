"""The built-in samplers for numeric rows."""
