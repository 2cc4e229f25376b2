"""Exporting a model, with its preprocessing, to formats that run without Python."""
