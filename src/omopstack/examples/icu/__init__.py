"""The intensive care study of Martin et al. on the OMOP CDM: long stay and acute kidney injury."""

from omopstack.examples.icu.study import icu_study

__all__ = ["icu_study"]
