"""The models that a transformer has to beat, on the same labels and folds."""
