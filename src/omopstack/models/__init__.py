"""Risk models on plain matrices. Nothing here knows of OMOP or SQL."""
