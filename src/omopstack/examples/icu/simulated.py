"""Invented intensive care stays as CDM tables, so that the study can run without MIMIC."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from omopstack.models.joint.cells import Floats

RESIDUAL_CORRELATION = 0.25  # the paper likens its cohort to this scenario of its simulation
ORIGIN = np.datetime64("2100-01-01T00:00", "us")


class _Variable(NamedTuple):
    """Log-normal values. `loading` is the correlation with the patient's severity."""

    concept: int
    median: float
    spread: float
    loading: float
    missing: float


_CREATININE, _TEMPERATURE, _SPO2 = 3016723, 3020891, 40762499
_VARIABLES = (
    _Variable(3016293, 24.2, 0.14, -0.3, 0.005),
    _Variable(_CREATININE, 0.85, 0.3, 0.3, 0.01),
    _Variable(3014576, 105, 0.045, 0.1, 0.004),
    _Variable(3000963, 11, 0.17, -0.3, 0.002),
    _Variable(3024929, 205, 0.42, -0.2, 0.003),
    _Variable(3023103, 4.07, 0.11, 0.15, 0.001),
    _Variable(3018677, 33, 0.3, 0.35, 0.1),
    _Variable(3022217, 1.33, 0.22, 0.4, 0.1),
    _Variable(3034426, 14.6, 0.18, 0.4, 0.1),
    _Variable(3000905, 10.8, 0.42, 0.35, 0.006),
    _Variable(3027018, 85, 0.17, 0.5, 0.008),
    _Variable(3004249, 118, 0.12, -0.35, 0.009),
    _Variable(3012888, 61, 0.15, -0.3, 0.009),
    _Variable(3024171, 18.2, 0.19, 0.5, 0.009),
    _Variable(_TEMPERATURE, 36.9, 0.015, 0.3, 0.03),
    _Variable(_SPO2, 97.5, 0.017, -0.3, 0.009),
    _Variable(3004501, 131, 0.25, 0.25, 0.012),
)


def simulate_stays(stays: int, seed: int) -> dict[str, pl.DataFrame]:
    """One hidden severity moves the measurements and both outcomes, which have a further cause in common."""
    random = np.random.default_rng(seed % 2**64)
    people, ids = stays - stays // 8, np.arange(stays)
    person = ids % people  # the first people come back a year later
    admitted = random.uniform(0, 24 * 3650, people)[person] + 24 * 365 * (ids >= people)
    age = 15 + 80 * random.beta(3, 2.2, people)
    severity = random.standard_normal(stays)
    emergency = random.normal(0.8, 1, stays) + 0.3 * severity > 0
    years = (age[person] - 61) / 16
    noise = random.multivariate_normal([0, 0], [[1, RESIDUAL_CORRELATION], [RESIDUAL_CORRELATION, 1]], stays).T
    long_stay = 0.5 * severity + 0.3 * emergency + noise[0] > 1.15
    injury = 0.25 * severity + 0.3 * years + noise[1] > 1.05

    entry = admitted + random.uniform(0, 30, stays)
    length = 24 * np.where(long_stay, 5 + random.exponential(4, stays), 0.6 + 4.3 * random.beta(1.5, 2.5, stays))
    moved = entry + length * random.uniform(0.2, 0.8, stays)
    discharged = entry + length + random.exponential(100, stays)
    died = (ids >= stays - people) & (0.5 * severity + random.standard_normal(stays) > 1.6)  # at a last admission
    birth = _times(admitted[:people] - age * 24 * 365.242)
    races = random.choice([8527, 8516, 8515, 8657, 0], people, p=[0.75, 0.08, 0.03, 0.03, 0.11])
    tables = {
        "person": {
            "person_id": ids[:people],
            "gender_concept_id": np.where(random.random(people) < 0.59, 8507, 8532),
            "year_of_birth": birth.dt.year(),
            "birth_datetime": birth,
            "race_concept_id": races,
            "ethnicity_concept_id": np.where(random.random(people) < 0.035, 38003563, 0),
        },
        "visit_occurrence": {
            "visit_occurrence_id": ids,
            "person_id": person,
            "visit_concept_id": np.where(emergency, 262, 9201),
            "visit_start_date": _times(admitted).dt.date(),
            "visit_end_date": _times(discharged).dt.date(),
        },
        "visit_detail": {
            "visit_occurrence_id": np.tile(ids, 2),
            "person_id": np.tile(person, 2),
            "visit_detail_concept_id": np.full(2 * stays, 32037),
            "visit_detail_start_datetime": _times(np.r_[entry, moved]),
            "visit_detail_end_datetime": _times(np.r_[moved, entry + length]),
        },
        "death": {"person_id": person[died], "death_date": _times(discharged[died]).dt.date()},
    }
    measurement = _measurements(person, entry, severity, injury, random)
    return {name: pl.DataFrame(columns) for name, columns in tables.items()} | {"measurement": measurement}


def _measurements(
    person: NDArray[np.intp], entry: Floats, severity: Floats, injury: NDArray[np.bool_], random: np.random.Generator
) -> pl.DataFrame:
    stays, parts = len(person), []

    def record(concept: int, values: Floats, hours: tuple[int, int], taken: NDArray[np.bool_]) -> None:
        columns = {"person_id": person, "measurement_datetime": _times(entry + random.uniform(*hours, stays))}
        frame = pl.DataFrame({**columns, "value_as_number": values.round(1)})
        parts.append(frame.with_columns(measurement_concept_id=concept).filter(taken))

    for concept, median, spread, loading, missing in _VARIABLES:
        level = loading * severity + np.sqrt(1 - loading**2) * random.standard_normal(stays)
        values = median * np.exp(spread * (level + 0.2 * random.standard_normal((2, stays))))
        if concept == _SPO2:
            values = np.minimum(values, 100)
        if concept == _TEMPERATURE:
            values[1] = 32 + 1.8 * values[1]
        taken = random.random(stays) > missing * np.exp(-0.5 * severity)  # the less ill are tested less
        record(concept, values[0], (0, 12), taken)
        record(concept, values[1], (12, 23), taken)
        if concept == _CREATININE:
            rise = np.where(injury, 0.4 + random.exponential(0.3, stays), random.uniform(-0.1, 0.15, stays))
            record(concept, values.round(1).min(axis=0) + rise, (25, 72), random.random(stays) > 0.03)
    return pl.concat(parts)


def _times(hours: Floats) -> pl.Series:
    return pl.Series(ORIGIN + (hours * 60).astype("timedelta64[m]"))
