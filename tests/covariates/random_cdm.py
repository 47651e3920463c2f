"""Small, untidy CDMs: dates crowd on the windows' edges, rows repeat, and any table may be empty."""

import random

from hypothesis import strategies as st

from omopstack.spec.covariates import FLAGS
from tests.covariates.common import day, frame

COLUMNS = {
    "person": "person_id gender_concept_id year_of_birth race_concept_id ethnicity_concept_id care_site_id",
    "observation_period": "person_id observation_period_start_date observation_period_end_date",
    "visit_occurrence": "person_id visit_concept_id visit_start_date visit_end_date care_site_id",
    "visit_detail": "person_id visit_detail_concept_id visit_detail_start_date visit_detail_end_date care_site_id",
    "condition_occurrence": "person_id condition_concept_id condition_start_date condition_end_date",
    "condition_era": "person_id condition_concept_id condition_era_start_date condition_era_end_date",
    "drug_exposure": "person_id drug_concept_id drug_exposure_start_date drug_exposure_end_date days_supply",
    "drug_era": "person_id drug_concept_id drug_era_start_date drug_era_end_date",
    "procedure_occurrence": "person_id procedure_concept_id procedure_date",
    "device_exposure": "person_id device_concept_id device_exposure_start_date",
    "measurement": "person_id measurement_concept_id measurement_date value_as_number unit_concept_id "
    "value_as_concept_id range_low range_high",
    "observation": "person_id observation_concept_id observation_date value_as_number unit_concept_id "
    "value_as_concept_id",
    "concept": "concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code "
    "invalid_reason",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id min_levels_of_separation",
    "concept_relationship": "concept_id_1 concept_id_2 relationship_id",
}
PEOPLE = [-(2**63), -7, 1, 2, 2**53 + 1, 2**63 - 1]
DAYS = [-400, -366, -365, -181, -180, -61, -31, -30, -29, -2, -1, 0, 0, 1, 2, 30, 31, 365, 366]
CONDITIONS = [11, 12, 13, 14, 192671, 201820, 316139, 318773, 320128, 197930, 381591, 443767]
DRUGS = [21, 22, 23, 24, 25]
MEASURED = [3000001, 3000001 + 2**32, 2_100_000_000]  # The first two have the same hash.
LISTABLE = [11, 12, 201820, 21, 23, 26, 31, 3000001, 8507, 8527, 9201]

CONCEPTS = [
    *((concept, "Same name", "Condition", "SNOMED", "Finding", "S", "0", None) for concept in CONDITIONS[3:]),
    (11, "Asthma", "Condition", "SNOMED", "Finding", "S", "0", None),
    (12, "Disorder of lung", "Condition", "SNOMED", "Finding", "S", "0", None),
    (13, "Smoker", "Observation", "SNOMED", "Finding", "S", "0", None),
    (21, "Aspirin", "Drug", "RxNorm", "Ingredient", "S", "0", None),
    (22, "Caffeine", "Drug", "RxNorm Extension", "Ingredient", "S", "0", None),
    (23, "Aspirin and caffeine", "Drug", "RxNorm", "Clinical Drug", "S", "0", None),
    (24, "Aspirin tablet", "Drug", "RxNorm", "Clinical Drug", "S", "0", None),
    (26, "Analgesics", "Drug", "ATC", "ATC 2nd", "C", "N02", None),
    (27, "Acetylsalicylic acid", "Drug", "ATC", "ATC 5th", "C", "N02BA01", None),
    (8527, "White", "Race", "Race", "Race", "S", "5", None),
    (38003563, "Hispanic", "Ethnicity", "Ethnicity", "Ethnicity", "S", "0", None),
    *(
        (41 + n, "ICD-9", "Condition", "ICD9CM", "Code", None, c, None)
        for n, c in enumerate(["250.51", "361", "354.2"])
    ),
    *((44 + n, "ICD-10", "Condition", "ICD10", "Code", None, c, None) for n, c in enumerate(["F00.1", "R50", "A00"])),
]
PARENTS = [(12, 11), (201820, 443767), (316139, 14), (320128, 197930), (320128, 13), (192671, 11), (9201, 9203)]
PARENTS += [(21, 23), (22, 23), (21, 24), (26, 21), (26, 23), (26, 24), (27, 21)]


def random_cdm(seed):
    """The tables, a target cohort and an outcome cohort, each as a list of tuples."""
    rng = random.Random(seed)
    pick = rng.choice

    def span(lengths=(0, 0, 1, 29, 30, 400)):
        start = pick(DAYS)
        return day(start), None if (length := pick(lengths)) is None else day(start + length)

    def records(concepts, more, count=40):
        return [(pick(PEOPLE), pick([0, *concepts]), *more()) for _ in range(pick([0, count, count, count]))]

    def result():
        return (
            day(pick(DAYS)),
            pick([None, 0.0, -2.0, 0.1, 5.0, 9.0]),
            pick([None, 0, 8840, 9840]),
            pick([None, 0, 5, 6]),
        )

    site = [None, None, 3, 4]
    tables = {
        "person": [
            (
                person,
                pick([0, 8507, 8532]),
                pick([None, 1945, 1946, 1955, 1956, 2000, 2018]),
                pick([None, 0, 8527, 11]),
                pick([0, 38003563, 8527]),
                pick(site),
            )
            for person in PEOPLE[: pick([5, 6])]
        ],
        "observation_period": [
            (person, day(pick([-800, -365, -364, 0])), day(pick([0, 30, 365, 366, 900])))
            for person in PEOPLE
            for _ in range(pick([0, 1, 1, 1, 2]))
        ],
        "visit_occurrence": records([9201, 9202, 9203], lambda: (*span(), pick(site))),
        "visit_detail": records([9201], lambda: (*span(), pick(site)), 10),
        "condition_occurrence": records(CONDITIONS, lambda: span([None, 0, 1, 30]), 80),
        "condition_era": records([*CONDITIONS, 99], span),
        "drug_exposure": records(DRUGS, lambda: (*span([None, None, 0, 29, 30]), pick([None, 0, 30])), 60),
        "drug_era": records(DRUGS, span),
        "procedure_occurrence": records([31, 32], lambda: [day(pick(DAYS))]),
        "device_exposure": records([31, 33], lambda: [day(pick(DAYS))]),
        "measurement": records(MEASURED, lambda: (*result(), pick([None, 0.1, 0.1]), pick([None, 5.0, 5.0])), 80),
        "observation": records(MEASURED, result),
        "concept": CONCEPTS,
        "concept_ancestor": [
            *((concept, concept, 0) for concept in [*CONDITIONS, *DRUGS, 26, 9201] if rng.random() < 0.9),
            *((parent, child, 1) for parent, child in PARENTS),
            *((441840, concept, pick([2, 3, 3])) for concept in pick([CONDITIONS] * 4 + [[]])),
        ],
        "concept_relationship": [(code, pick(CONDITIONS), pick(["Maps to"] * 4 + ["Is a"])) for code in range(41, 47)],
    }
    if rng.random() < 0.2:
        tables["concept_ancestor"] = []
    target = [(pick(PEOPLE), day(start := pick([-30, 0, 0, 0, 1])), day(start + pick([0, 30, 400]))) for _ in range(12)]
    outcome = [(pick(PEOPLE), *span()) for _ in range(pick([0, 5, 15]))]
    return tables, target, outcome


def frames(tables):
    return {table: frame(COLUMNS[table], rows) for table, rows in tables.items()}


def _settings(**keys):
    return st.fixed_dictionaries({key: st.sampled_from(values) for key, values in keys.items()})


def _flags(seed):
    rng = random.Random(seed)
    return dict.fromkeys(rng.sample(list(FLAGS), rng.choice([3, 30, 60, len(FLAGS)])), True)


seeds = st.integers(0, 2**32)
covariate_settings = st.builds(
    lambda flags, rest: flags | rest,
    seeds.map(_flags),
    _settings(
        longTermStartDays=[-365, -180],
        shortTermStartDays=[-30, -2],
        endDays=[0, -1, 30],
        includedCovariateConceptIds=[[], [], [], LISTABLE],
        excludedCovariateConceptIds=[[], [12, 26, 8507], [21, 201820, 3000001, 9201]],
        addDescendantsToInclude=[False, True],
        addDescendantsToExclude=[False, True],
    ),
)
restrict_settings = _settings(
    studyStartDate=[None, None, day(0)],
    studyEndDate=[None, None, day(1), day(200)],
    firstExposureOnly=[False, False, True],
    washoutPeriod=[0, 0, 365],
)
population_settings = _settings(
    **dict.fromkeys(["binary", "includeAllOutcomes", "firstExposureOnly", "requireTimeAtRisk"], (False, True)),
    **dict.fromkeys(["removeSubjectsWithPriorOutcome", "restrictTarToCohortEnd"], (False, True)),
    **dict.fromkeys(["startAnchor", "endAnchor"], ("cohort start", "cohort end")),
    washoutPeriod=[0, 365],
    priorOutcomeLookback=[99999, 30, 365],
    minTimeAtRisk=[364, 29, 0],
    riskWindowStart=[1, 0, -30],
    riskWindowEnd=[365, 30],
)
