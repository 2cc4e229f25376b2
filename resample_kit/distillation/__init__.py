"""Distillation: a strong teacher labels synthetic rows for a weaker classifier."""
