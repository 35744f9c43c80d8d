-- New patients keep the vocabulary of the cohort that the model was trained on.
FROM trained_vocabulary
