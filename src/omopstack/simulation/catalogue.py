"""Every code that the simulated databases use, and where it sits in the hierarchy.

Conditions lie three or more levels below Clinical finding, and drugs below ingredients and ATC classes, so that
FeatureExtraction's groups roll up. The concepts of the bundled cohorts are read from their definitions.
"""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from omopstack.resources import COHORTS
from omopstack.simulation.diseases import ANTIDEPRESSANTS, DISEASES, LABS
from omopstack.simulation.outcomes import OUTCOMES
from omopstack.simulation.vocabulary import Kind, Vocabulary

FEMALE, MALE = 8532, 8507
RACES = (8527, 8516, 8515)
HISPANIC, NOT_HISPANIC = 38003563, 38003564
OUTPATIENT, EMERGENCY, INPATIENT, EMERGENCY_INPATIENT, INTENSIVE_CARE = 9202, 9203, 9201, 262, 32037
CLAIM, EHR = 32810, 32817
MILLIEQUIVALENTS = 9557
CDM_VERSION = 756265
GENERAL_PRACTICE = 38004446
SPECIALTIES = {
    GENERAL_PRACTICE: "General Practice",
    38004463: "Ophthalmology",
    38004481: "Optometry",
    38004701: "Optician",
}

_CONDITION = Kind("Condition", "SNOMED", "Clinical Finding")
_INGREDIENT = Kind("Drug", "RxNorm", "Ingredient")
_PROCEDURE = Kind("Procedure", "SNOMED", "Procedure")
_OBSERVATION = Kind("Observation", "SNOMED", "Clinical Finding")
_FIXED = {
    Kind("Metadata", "None", "Undefined", None): {0: "No matching concept"},
    Kind("Metadata", "CDM", "CDM"): {CDM_VERSION: "OMOP CDM Version 5.4.0"},
    Kind("Gender", "Gender", "Gender"): {FEMALE: "FEMALE", MALE: "MALE"},
    Kind("Race", "Race", "Race"): dict(zip(RACES, ("White", "Black or African American", "Asian"), strict=True)),
    Kind("Ethnicity", "Ethnicity", "Ethnicity"): {
        HISPANIC: "Hispanic or Latino",
        NOT_HISPANIC: "Not Hispanic or Latino",
    },
    Kind("Visit", "Visit", "Visit"): {
        OUTPATIENT: "Outpatient Visit",
        EMERGENCY: "Emergency Room Visit",
        INPATIENT: "Inpatient Visit",
        EMERGENCY_INPATIENT: "Emergency Room and Inpatient Visit",
    },
    Kind("Type Concept", "Type Concept", "Type Concept"): {CLAIM: "Claim", EHR: "EHR"},
    Kind("Provider", "Medicare Specialty", "Physician Specialty"): SPECIALTIES,
    Kind("Unit", "UCUM", "Unit"): {
        8753: "millimole per liter",
        MILLIEQUIVALENTS: "milliequivalent per liter",
        8554: "percent",
        8840: "milligram per deciliter",
        8645: "unit per liter",
        8713: "gram per deciliter",
    },
}
# A concept that a set excludes lies below the set's first concept, unless it is named here.
_EXCLUDED_FROM = {
    200763: 194990, 194087: 194990, 4291005: 194990, 194158: 192671, 314432: 317002, 45757050: 4029498,
    432908: 441284, 4216823: 441284, 4072218: 441284, 434900: 436073, 4333667: 436073, 441540: 436073,
}  # fmt: skip
_EXCLUDED_SHARE = 0.12

Codes = dict[int, float]
"""Concepts under which one thing may be recorded, each with its weight."""


@dataclass(frozen=True)
class Signs:
    """The records that a disease leaves."""

    diagnoses: Codes
    drugs: Codes
    procedures: Codes
    devices: Codes


class Catalogue:
    def __init__(self) -> None:
        self.vocabulary = vocabulary = Vocabulary()
        self.ingredients: dict[int, int] = {}
        self._systems: dict[str, tuple[int, int]] = {}
        for kind, names in _FIXED.items():
            for concept, name in names.items():
                vocabulary.add(concept, name, kind)
        vocabulary.add(INTENSIVE_CARE, "Intensive Care", vocabulary.concepts[INPATIENT].kind, INPATIENT)
        self._disease = vocabulary.add(
            4274025, "Disease", _CONDITION, vocabulary.add(441840, "Clinical finding", _CONDITION)
        )
        for lab in LABS:
            for concept, name in lab.concepts.items():
                vocabulary.add(concept, name, Kind("Measurement", "LOINC", "Lab Test"))

        target = _concept_sets("treated_depression")
        self.depression = self._conditions(target["Major depressive disorder"], "mental")
        self.severe_depression = vocabulary.invent("Severe major depression", _CONDITION, next(iter(self.depression)))
        self.exclusions = [self._conditions(target[name], "mental") for name in ("Psychosis", "Mania", "Dementia")]
        self.antidepressants = self._antidepressants(target["Antidepressant"])
        self.psychotherapy = {vocabulary.invent("Psychotherapy", _PROCEDURE): 1.0}
        self.outcomes = {
            name: self._conditions(next(iter(_concept_sets(name).values())), outcome.system)
            for name, outcome in OUTCOMES.items()
        }
        self.liver_diseases = self._conditions(
            _concept_sets("acute_liver_injury")["Acute liver injury exclusion concepts"], "digestive"
        )
        self.signs = {name: self._signs(name) for name in DISEASES}
        self.frailty = self._series("Need for help with daily living", _OBSERVATION, 4)
        self.minor_conditions, self.minor_drugs = self._minor_ailments()
        self.minor_procedures = self._series("Routine procedure", _PROCEDURE, 80)
        self.minor_observations = self._series("Routine observation", _OBSERVATION, 30)
        self.observations = [key for key, value in vocabulary.concepts.items() if value.kind.domain == "Observation"]

    def _system(self, name: str) -> tuple[int, int]:
        """The condition and the ATC class at the top of a body system."""
        if name not in self._systems:
            letter = chr(ord("A") + len(self._systems))
            self._systems[name] = (
                self.vocabulary.invent(f"Disorder of {name} system", _CONDITION, self._disease),
                self.vocabulary.invent(f"Drugs for the {name} system", _atc("1st"), code=letter),
            )
        return self._systems[name]

    def _series(self, name: str, kind: Kind, count: int, parent: int | None = None) -> Codes:
        """Invented concepts, from common to rare."""
        return {self.vocabulary.invent(f"{name}, type {n}", kind, parent): 1 / n for n in range(1, count + 1)}

    def _products(self, ingredient: int) -> Codes:
        name = self.vocabulary.concepts[ingredient].name.removesuffix(" (simulated)")
        products = self._series(f"{name} tablet", Kind("Drug", "RxNorm", "Clinical Drug"), 2, ingredient)
        self.ingredients |= dict.fromkeys(products, ingredient)
        return products

    def _drug_class(self, name: str, system: str) -> int:
        top = self._system(system)[1]
        number = sum(concept.parent == top for concept in self.vocabulary.concepts.values()) + 50
        return self.vocabulary.invent(name, _atc("2nd"), top, f"{self.vocabulary.concepts[top].code}{number}")

    def _drugs(self, ingredients: dict[int, str], parent: int) -> Codes:
        codes: Codes = {}
        for concept, name in ingredients.items():
            codes |= self._products(self.vocabulary.add(concept, name, _INGREDIENT, parent))
        return codes

    def _listed(self, item: dict[str, Any], parent: int | None) -> int:
        """A concept as a definition lists it."""
        facts = item["concept"]
        kind = Kind(facts["DOMAIN_ID"], facts["VOCABULARY_ID"], facts["CONCEPT_CLASS_ID"], facts["STANDARD_CONCEPT"])
        return self.vocabulary.add(facts["CONCEPT_ID"], facts["CONCEPT_NAME"], kind, parent, facts["CONCEPT_CODE"])

    def _conditions(self, items: list[dict[str, Any]], system: str) -> Codes:
        """Each concept of a set and an invented child of it, whether the set takes them or not."""
        first = items[0]["concept"]["CONCEPT_ID"]
        excluded = sum(item["isExcluded"] for item in items)
        codes: Codes = {}
        for item in items:
            if item["isExcluded"]:
                parent, weight = _EXCLUDED_FROM.get(item["concept"]["CONCEPT_ID"], first), _EXCLUDED_SHARE / excluded
            else:
                parent, weight = self._system(system)[0], 1 / (len(items) - excluded)
            concept = self._listed(item, parent)
            listed = self.vocabulary.concepts[concept]
            if listed.kind.standard == "S":
                codes[concept] = weight
            codes[self.vocabulary.invent(f"{listed.name}, subtype", _CONDITION, concept)] = weight / 2
        return codes

    def _antidepressants(self, items: list[dict[str, Any]]) -> dict[str, Codes]:
        """The usual classes lie below the ATC concept. The set's other concepts each reach a rare drug of their own."""
        atc = self._listed(items[0], self._drug_class("Psychoanaleptics", "mental"))
        classes = {
            name: self._drugs(drugs, self.vocabulary.invent(f"Antidepressants, {name}", _atc("4th"), atc, f"N06A{n}"))
            for n, (name, drugs) in enumerate(ANTIDEPRESSANTS.items())
        }
        classes["rare"] = {}
        for item in items[1:]:
            concept = self._listed(item, None)
            if self.vocabulary.concepts[concept].kind.standard != "S":
                concept = self.vocabulary.invent("Other antidepressant", _INGREDIENT, concept)
            classes["rare"] |= self._products(concept)
        return classes

    def _signs(self, key: str) -> Signs:
        disease = DISEASES[key]
        concept = self.vocabulary.add(disease.concept, disease.name, _CONDITION, self._system(disease.system)[0])
        return Signs(
            {concept: 1.0} | self._series(disease.name, _CONDITION, 4, concept),
            self._drugs(disease.drugs, self._drug_class(f"Drugs for {disease.name.lower()}", disease.system)),
            self._series(f"Care for {disease.name.lower()}", _PROCEDURE, 2),
            self._series(disease.device, Kind("Device", "SNOMED", "Physical Object"), 1) if disease.device else {},
        )

    def _minor_ailments(self) -> tuple[Codes, Codes]:
        """A long tail of conditions and drugs that cause no outcome."""
        conditions: Codes = {}
        drugs: Codes = {}
        for system, (top, _) in list(self._systems.items()):
            remedies = self._drug_class(f"Other drugs for the {system} system", system)
            for n in range(1, 7):
                name = f"Minor {system} condition {n}"
                forms = self._series(name, _CONDITION, 5, self.vocabulary.invent(name, _CONDITION, top))
                products = self._products(self.vocabulary.invent(f"Remedy for {name.lower()}", _INGREDIENT, remedies))
                conditions |= {concept: weight / n**2 for concept, weight in forms.items()}
                drugs |= {concept: weight / n**2 for concept, weight in products.items()}
        return conditions, drugs


def _atc(level: str) -> Kind:
    return Kind("Drug", "ATC", f"ATC {level}", "C")


def _concept_sets(cohort: str) -> dict[str, list[dict[str, Any]]]:
    definition = json.loads((COHORTS / "depression" / f"{cohort}.json").read_bytes())
    return {entry["name"]: entry["expression"]["items"] for entry in definition["ConceptSets"]}


@cache
def catalogue() -> Catalogue:
    return Catalogue()
