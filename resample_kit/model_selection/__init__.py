"""The labeled dataset and its cross-validation folds."""
