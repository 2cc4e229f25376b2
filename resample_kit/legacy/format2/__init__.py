"""Format 2: pickles that call `stored.restore(class_name, 2, attributes)` for each object."""
