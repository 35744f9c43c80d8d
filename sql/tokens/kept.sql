-- One row per concept and token of it that is in the vocabulary.
CREATE TABLE kept_tokens AS SELECT concept, token FROM concept_tokens JOIN token_totals USING (token) WHERE is_kept
