"""Checks for dependent rows, drift, earlier oversampling and leakage."""
