"""Ways to combine base models at a new site, from their log-odds. `estimator` wraps them for scikit-learn."""

from omopstack.models.stacking.combiners import Combiner, LinearCombiner
from omopstack.models.stacking.methods import LABEL_FREE, METHODS, fit_combiner
from omopstack.models.stacking.sample import NotEstimable, Patients, Source, StackSettings

__all__ = [
    "LABEL_FREE",
    "METHODS",
    "Combiner",
    "LinearCombiner",
    "NotEstimable",
    "Patients",
    "Source",
    "StackSettings",
    "fit_combiner",
]
