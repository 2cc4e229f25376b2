"""The specification of the stored format: every tag and field, with one module per area."""
