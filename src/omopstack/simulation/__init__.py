"""Five invented OMOP CDM databases on which the bundled depression study runs. No figure from them is evidence."""

# From common to rare. In a small database the last has too few events for a model.
DEMO_OUTCOMES = ("nausea", "diarrhea", "hypotension", "suicide_and_ideation", "seizure", "acute_liver_injury")
