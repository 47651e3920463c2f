"""Reads what OHDSI's R packages save: PLP models, model designs and Strategus specifications. Nothing is executed."""
