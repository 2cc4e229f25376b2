"""Column type inference, and parsing of raw cells into numeric values."""
