"""The stored format: a zip archive of a JSON manifest and arrays. See docs/format.md."""
