"""How good a set of predicted risks is. Knows nothing of OMOP, files or disclosure."""
