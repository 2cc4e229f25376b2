"""Readers of earlier stored formats. Format 1 is converted through the records of format 2."""
