"""From folds to a tuned model: the trials, the ensemble selection and the score estimate."""
