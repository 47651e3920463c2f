"""Constructed stays on the edge of every rule, on DuckDB and PostgreSQL."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from omopstack.databases import connect
from omopstack.examples.icu.cohort import read_cohort
from omopstack.limits import Limits
from omopstack.spec.databases import DatabaseSpec

ENTRY = datetime(2150, 6, 15, 10, 30)
SECOND = 1 / 3600
CREATININE, POTASSIUM, BLOOD_POTASSIUM, HEART_RATE, TEMPERATURE, SPO2 = (
    *(3016723, 3023103, 3005456),
    *(3027018, 3020891, 40762499),
)
OUT = None


def at(hours):
    return None if hours is None else ENTRY + timedelta(seconds=round(hours * 3600))


def born(years):
    return {"birth_datetime": at(-years * 365.242 * 24)}


def creatinine(baseline, later, unit=None):
    return [(CREATININE, 1, baseline, unit), (CREATININE, 48, later, unit)]


NORMAL = creatinine(0.8, 0.8)

# What differs from an ordinary two-day stay, and what the cohort then holds.
CASES = {
    "ordinary": ({}, {"long_stay": False, "kidney_injury": False, "male": True, "white": True, "heart_rate": None}),
    "exactly 24 hours": ({"parts": [(0, 24)]}, OUT),
    "just over 24 hours": ({"parts": [(0, 24 + SECOND)]}, {}),
    "just under 5 days": ({"parts": [(0, 120 - SECOND)]}, {"long_stay": False}),
    "exactly 5 days": ({"parts": [(0, 120)]}, {"long_stay": True}),
    "split, nested and repeated rows": (
        {"parts": [(0, 60), (0, 60), (5, 10), (60, 70), (71, 120)]},
        {"long_stay": True},
    ),
    "a second stay": ({"parts": [(0, 48), (49 + SECOND, 200)]}, {"long_stay": False}),
    "only the second stay is long enough": ({"parts": [(0, 5), (20, 200)]}, OUT),
    "no exit time": ({"parts": [(0, 48), (48, None)]}, OUT),
    "a ward": ({"unit": 9201}, OUT),
    "a surgical unit": ({"unit": 4305366}, {}),
    "just 18": ({"person": born(18.0001)}, {}),
    "not yet 18": ({"person": born(17.9999)}, OUT),
    "a shifted age": ({"person": born(300)}, {"age": 89}),
    "a year of birth alone": ({"person": {"birth_datetime": None}}, {"age": pytest.approx(49.96, abs=0.01)}),
    "no birth": ({"person": {"birth_datetime": None, "year_of_birth": None}}, OUT),
    "died on the last day": ({"death": 240}, OUT),
    "died the day after": ({"death": 264}, {}),
    "discharged dead": ({"visit": {"discharged_to_concept_id": 4216643}}, OUT),
    # At 50, an eGFR of 60 is a creatinine of 1.270 in a man, 0.981 in a woman and 1.501 in a Black man.
    "man above 60": ({"values": creatinine(1.26, 1)}, {}),
    "man below 60": ({"values": creatinine(1.28, 1)}, OUT),
    "woman above 60": ({"values": creatinine(0.97, 1), "person": {"gender_concept_id": 8532}}, {"male": False}),
    "woman below 60": ({"values": creatinine(0.99, 1), "person": {"gender_concept_id": 8532}}, OUT),
    "Black man above 60": ({"values": creatinine(1.49, 1), "person": {"race_concept_id": 8516}}, {"white": False}),
    "Black man below 60": ({"values": creatinine(1.51, 1), "person": {"race_concept_id": 8516}}, OUT),
    "unknown sex": ({"person": {"gender_concept_id": 0}}, OUT),
    "unknown race": ({"person": {"race_concept_id": 0}}, {"white": None, "ethnicity": None}),
    "Hispanic": ({"person": {"ethnicity_concept_id": 38003563}}, {"white": False, "ethnicity": "Hispanic"}),
    "a rise of exactly 0.3": ({"values": creatinine(0.8, 1.1)}, {"kidney_injury": False}),
    "another rise of exactly 0.3": ({"values": creatinine(0.6, 0.9)}, {"kidney_injury": False}),
    "a rise of 0.31": ({"values": creatinine(0.8, 1.11)}, {"kidney_injury": True}),
    "exactly 1.5 times": ({"values": creatinine(0.3, 0.45)}, {"kidney_injury": False}),
    "over 1.5 times": ({"values": creatinine(0.3, 0.46)}, {"kidney_injury": True}),
    "micromoles": (
        {"values": creatinine(44, 66, 8749)},
        {"kidney_injury": False, "creatinine": pytest.approx(0.4976, abs=1e-4)},
    ),
    "the lowest baseline counts": (
        {"values": [*creatinine(2, 1.2), (CREATININE, -6, 0.8)]},
        {"kidney_injury": True, "creatinine": 1.4},
    ),
    "baseline too early": ({"values": [(CREATININE, -6 - SECOND, 0.8), NORMAL[1]]}, OUT),
    "24 hours is in both windows": ({"values": [(CREATININE, 24, 0.8)]}, {"creatinine": 0.8}),
    "a rise at 72 hours": ({"values": [*NORMAL, (CREATININE, 72, 3)]}, {"kidney_injury": True, "creatinine": 0.8}),
    "a rise after 72 hours": ({"values": [*NORMAL, (CREATININE, 72 + SECOND, 3)]}, {"kidney_injury": False}),
    "an impossible rise": ({"values": [*NORMAL, (CREATININE, 30, 151)]}, {"kidney_injury": False}),
    "no follow-up": ({"values": NORMAL[:1]}, OUT),
    "a laboratory window, over two concepts": (
        {"values": [*NORMAL, (POTASSIUM, -6, 3), (BLOOD_POTASSIUM, 24, 5), (POTASSIUM, 24 + SECOND, 9)]},
        {"potassium": 4},
    ),
    "a vital sign's window": (
        {"values": [*NORMAL, (HEART_RATE, -SECOND, 200), (HEART_RATE, 0, 60), (HEART_RATE, 24, 80)]},
        {"heart_rate": 70},
    ),
    "limits": (
        {
            "values": NORMAL
            + [(HEART_RATE, 1, value) for value in (0, -5, 300, 299, None, float("nan"), 1e30)]
            + [(SPO2, 1, value) for value in (100, 100.5)]
        },
        {"heart_rate": 299, "spo2": 100},
    ),
    "two temperature scales": (
        {"values": NORMAL + [(TEMPERATURE, 1, value) for value in (10, 38, 50, 60, 70, 98.6, 120)]},
        {"temperature": 37.5},
    ),
    "emergency": ({"visit": {"visit_concept_id": 262}}, {"emergency": True, "admitted_before": False}),
    "an earlier admission": ({"other_visit": (9201, -500)}, {"emergency": False, "admitted_before": True}),
    "a later admission": ({"other_visit": (9201, 500)}, {"admitted_before": False}),
    "an earlier outpatient visit": ({"other_visit": (9202, -500)}, {"admitted_before": False}),
}


def person_id(number):
    return (number - 20) * 10**17


def tables():
    rows = {name: [] for name in ("person", "visit_occurrence", "visit_detail", "measurement", "death")}
    for number, (case, _) in enumerate(CASES.values()):
        who = {"person_id": person_id(number)}
        stay = who | {"visit_occurrence_id": number}
        person = {"gender_concept_id": 8507, "year_of_birth": 2100, "race_concept_id": 8527, "ethnicity_concept_id": 0}
        rows["person"].append(who | person | born(50) | case.get("person", {}))
        dates = {"visit_start_date": at(0).date(), "visit_end_date": at(240).date()}
        rows["visit_occurrence"].append(stay | dates | {"visit_concept_id": 9201} | case.get("visit", {}))
        if "other_visit" in case:
            concept, hours = case["other_visit"]
            other = dict.fromkeys(dates, at(hours).date()) | {"visit_concept_id": concept}
            rows["visit_occurrence"].append(who | other | {"visit_occurrence_id": 1000 + number})
        for start, end in case.get("parts", [(0, 48)]):
            times = {"visit_detail_start_datetime": at(start), "visit_detail_end_datetime": at(end)}
            rows["visit_detail"].append(stay | times | {"visit_detail_concept_id": case.get("unit", 32037)})
        for concept, hours, value, *unit in case.get("values", NORMAL):
            reading = {"measurement_concept_id": concept, "measurement_datetime": at(hours), "value_as_number": value}
            rows["measurement"].append(who | reading | {"unit_concept_id": unit[0] if unit else None})
        if "death" in case:
            rows["death"].append(who | {"death_date": at(case["death"]).date()})
    frames = {name: pl.DataFrame(table[::-1], infer_schema_length=None) for name, table in rows.items()}
    # Single precision, in which 1.1 - 0.8 exceeds 0.3.
    frames["measurement"] = frames["measurement"].cast({"value_as_number": pl.Float32})
    return frames


@pytest.fixture(scope="module", params=["duckdb", "postgresql"])
def extracted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("icu")
    if request.param == "postgresql":
        spec = request.getfixturevalue("postgres").load(tables())
    else:
        for name, table in tables().items():
            table.write_parquet(folder / f"{name}.parquet")
        spec = DatabaseSpec(name="site", source=str(folder))
    with connect(spec, Limits(tmp_path_factory.mktemp("scratch"), jobs=1)) as db:
        return *read_cohort(db), read_cohort(db, [9201])[0]


def test_every_boundary(extracted):
    found = {}
    for number, (name, (_, expected)) in enumerate(CASES.items()):
        rows = extracted[0].filter(person_id=person_id(number)).to_dicts()
        found[name] = [{column: row[column] for column in expected or ()} for row in rows]
    assert found == {name: [] if expected is OUT else [expected] for name, (_, expected) in CASES.items()}


def test_attrition_counts_each_rule(extracted):
    assert (-extracted[1]["stays"].diff()).to_list()[1:] == [1, 2, 2, 2, 5, 1]


def test_a_site_can_name_its_own_units(extracted):
    assert extracted[2]["visit_occurrence_id"].to_list() == [list(CASES).index("a ward")]
