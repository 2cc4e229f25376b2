"""Presentation of a result: summary sentences, the HTML report, and plots of resampled rows."""
