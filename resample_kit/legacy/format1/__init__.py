"""Format 1: ordinary pickles, which name each class by its module."""
