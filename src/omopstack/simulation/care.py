"""The records that people leave: depression and its treatment, routine care, and the outcomes."""

import numpy as np

from omopstack.simulation.catalogue import (
    EMERGENCY,
    EMERGENCY_INPATIENT,
    INPATIENT,
    INTENSIVE_CARE,
    MILLIEQUIVALENTS,
    OUTPATIENT,
    SPECIALTIES,
    Codes,
    catalogue,
)
from omopstack.simulation.chart import Chart, Columns, take
from omopstack.simulation.diseases import DISEASES, LABS, SODIUM, Lab
from omopstack.simulation.outcomes import OUTCOMES, Outcome
from omopstack.simulation.people import Floats, Ints

_CLINIC = {OUTPATIENT: 0.92, EMERGENCY: 0.055, INPATIENT: 0.02, EMERGENCY_INPATIENT: 0.005}
_HOSPITAL = {OUTPATIENT: 0.15, EMERGENCY: 0.15, INPATIENT: 0.5, EMERGENCY_INPATIENT: 0.12, INTENSIVE_CARE: 0.08}
_EARLIER_RATE = 0.35  # of an outcome before the index date, against after it


def fill(chart: Chart) -> None:
    people = chart.people
    everyone = np.arange(len(people))
    index_visits = chart.visit(everyone, np.zeros_like(everyone), _CLINIC)
    need = np.exp(0.3 * people.traits["frailty"] + 0.3 * chart.rng.standard_normal(len(people)))
    person = chart.repeat(chart.site.visits * need * (people.last_day - people.first_day) / 365)
    chart.visit(person, _any_day(chart, person), _CLINIC)
    routine = chart.columns("visit")
    _depression(chart, index_visits, routine)
    _routine_care(chart, routine)
    for name, outcome in OUTCOMES.items():
        _outcome(chart, name, outcome)


def _any_day(chart: Chart, person: Ints) -> Ints:
    return chart.rng.integers(chart.people.first_day[person], chart.people.last_day[person] + 1)


def _some(chart: Chart, visits: Columns, probability: float | Floats) -> Columns:
    return take(visits, np.flatnonzero(chart.chance(len(visits["day"]), probability)))


def _prescribe(chart: Chart, visits: Columns, codes: Codes) -> None:
    count = len(visits["day"])
    chart.record("drug", visits, chart.choose(codes, count), supply=chart.rng.choice([10, 30, 90], count))


def _depression(chart: Chart, index_visits: Columns, routine: Columns) -> None:
    """Most people meet the target cohort's rules; a few fail each."""
    people, codes, rng = chart.people, catalogue(), chart.rng
    severity = people.traits["severity"]
    later = take(routine, routine["day"] > 0)
    for visits in (index_visits, _some(chart, later, 0.25)):
        count = len(visits["day"])
        severe = severity[visits["person"]] + 0.6 * rng.standard_normal(count) > 0.8
        concept = np.where(severe, codes.severe_depression, chart.choose(codes.depression, count))
        chart.record("condition", visits, concept)
    therapy = 0.06 * np.exp(0.7 * severity[routine["person"]])
    chart.note("procedure", _some(chart, routine, therapy), codes.psychotherapy)

    for name, takes in people.treatment.items():
        person = np.flatnonzero(takes)
        product = np.zeros(len(people), np.int64)
        product[person] = chart.choose(codes.antidepressants[name], len(person))
        elsewhere = chart.chance(len(person), 0.25)
        first = chart.visit(person[elsewhere], rng.integers(-36, 37, elsewhere.sum()), {OUTPATIENT: 1.0})
        refills = _some(chart, take(later, takes[later["person"]]), 0.4 * chart.site.fills)
        for visits in (take(index_visits, person[~elsewhere]), first, refills):
            chart.record("drug", visits, product[visits["person"]], supply=rng.choice([30, 90], len(visits["day"])))

    for excluding, age_effect in zip(codes.exclusions, (0.0, -0.2, 0.9), strict=True):
        person = chart.repeat(0.025 * np.exp(age_effect * people.traits["age"]))
        chart.note("condition", chart.visit(person, _any_day(chart, person), _CLINIC), excluding)


def _routine_care(chart: Chart, routine: Columns) -> None:
    site, traits, codes = chart.site, chart.people.traits, catalogue()
    for name in DISEASES:
        signs, visits = codes.signs[name], take(routine, np.flatnonzero(traits[name][routine["person"]]))
        chart.note("condition", _some(chart, visits, 0.33 * site.diagnoses), signs.diagnoses)
        chart.note("procedure", _some(chart, visits, 0.06), signs.procedures)
        if signs.drugs:
            _prescribe(chart, _some(chart, visits, 0.22 * site.fills), signs.drugs)
        if signs.devices:
            chart.note("device", _some(chart, visits, 0.02 if site.ehr else 0.06), signs.devices)
        # A diagnosis that was suspected and then ruled out is coded all the same.
        suspected = chart.rng.integers(len(routine["day"]), size=chart.rng.poisson(0.001 * len(routine["day"])))
        chart.note("condition", take(routine, suspected), signs.diagnoses)

    frail = 0.015 * np.exp(traits["frailty"] + 0.5 * traits["age"])[routine["person"]]
    chart.note("observation", _some(chart, routine, frail), codes.frailty)
    chart.note("observation", _some(chart, routine, 0.35 if site.ehr else 0.08), codes.minor_observations)
    chart.note("procedure", _some(chart, routine, 0.15 if site.ehr else 0.3), codes.minor_procedures)
    chart.note("condition", _some(chart, routine, 0.55 * site.diagnoses), codes.minor_conditions)
    chart.record("condition", _some(chart, routine, 0.04 if site.ehr else 0.005), 0)
    _prescribe(chart, _some(chart, routine, 0.2 * site.fills), codes.minor_drugs)
    for lab in LABS:
        tested = (0.1 if site.ehr else 0.04) * (1 + sum(traits[name][routine["person"]] for name in lab.shifts))
        _test(chart, _some(chart, routine, tested), lab)


def _test(chart: Chart, visits: Columns, lab: Lab, shift: float = 0.0) -> None:
    count = len(visits["day"])
    mean = lab.mean + shift + sum(by * chart.people.traits[name][visits["person"]] for name, by in lab.shifts.items())
    value = np.round(np.abs(chart.rng.normal(mean, lab.deviation)), lab.decimals)
    value[chart.chance(count, 0.01)] = 0  # how some sources write a missing result
    other_unit = chart.chance(count, 0.1 if lab is SODIUM else 0)
    reported = np.where(chart.chance(count, chart.site.results), 1, np.nan)
    chart.record(
        "measurement",
        visits,
        chart.choose({concept: 1 / n**2 for n, concept in enumerate(lab.concepts, 1)}, count),
        value=value * reported,
        unit=np.where(other_unit, MILLIEQUIVALENTS, lab.unit) * reported,
        low=lab.normal[0] * reported,
        high=lab.normal[1] * reported,
    )


def _outcome(chart: Chart, name: str, outcome: Outcome) -> None:
    """Episodes come at a steady rate. Each site has its own level, and its own size of every effect."""
    site, people, rng, codes = chart.site, chart.people, chart.rng, catalogue()
    level, *bends = site.quirks(int.from_bytes(name.encode()), 1 + len(outcome.effects))
    log_ratio = {
        cause: effect * (1 + 0.2 * bend) * people.traits[cause]
        for (cause, effect), bend in zip(outcome.effects.items(), bends, strict=True)
    }
    daily = np.full(len(people), outcome.rate / 365_000 * site.outcome_rate * np.exp(0.2 * level))
    standing = sum(ratio for cause, ratio in log_ratio.items() if cause not in ("intolerance", *people.treatment))
    before = chart.repeat(_EARLIER_RATE * daily * np.exp(standing) * (1 - people.first_day))
    after = chart.repeat(daily * np.exp(sum(log_ratio.values())) * people.last_day)
    person = np.concatenate([before, after])
    day = np.concatenate([rng.integers(people.first_day[before], 1), rng.integers(1, people.last_day[after] + 1)])
    again = chart.repeat(np.full(len(person), outcome.repeats))
    person = np.concatenate([person, person[again]])
    day = np.concatenate([day, day[again] + rng.exponential(120, len(again)).astype(np.int64)])

    visits = chart.visit(
        person,
        day,
        _HOSPITAL if outcome.care == "hospital" else _CLINIC,
        rng.integers(len(SPECIALTIES), size=len(day)) if outcome.care == "eye" else 0,
    )
    if name == "hyponatremia":
        _test(chart, _some(chart, visits, 0.6), SODIUM, shift=-8)
    if name == "acute_liver_injury":
        other = _some(chart, visits, 0.4)
        near = other["day"] + rng.integers(-500, 150, len(other["day"]))
        chart.note("condition", chart.visit(other["person"], near, _CLINIC), codes.liver_diseases)

    visits = _some(chart, visits, (1 + site.diagnoses) / 2)
    visits["day"] = rng.integers(visits["day"], visits["end"] + 1)
    concept = chart.choose(codes.outcomes[name], len(visits["day"]))
    observation = np.isin(concept, codes.observations)
    chart.record("observation", take(visits, observation), concept[observation])
    chart.record("condition", take(visits, ~observation), concept[~observation])
