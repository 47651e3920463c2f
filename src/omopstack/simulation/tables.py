"""Lays a chart out as rows of the CDM's clinical tables."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omopstack.simulation.catalogue import CLAIM, EHR, FEMALE, HISPANIC, MALE, NOT_HISPANIC, RACES, catalogue
from omopstack.simulation.chart import Chart, Columns, take
from omopstack.simulation.eras import eras
from omopstack.simulation.people import GAP_DAYS

_TABLES = {
    "condition": ("condition_occurrence", "condition_start_date"),
    "drug": ("drug_exposure", "drug_exposure_start_date"),
    "procedure": ("procedure_occurrence", "procedure_date"),
    "device": ("device_exposure", "device_exposure_start_date"),
    "measurement": ("measurement", "measurement_date"),
    "observation": ("observation", "observation_date"),
}


class Layout:
    """`written` counts each table's rows so far, from which the ids of this chart's rows go on."""

    def __init__(self, chart: Chart, written: Counter[str]) -> None:
        self.chart, self.written = chart, written
        self.origin = EHR if chart.site.ehr else CLAIM

    def tables(self) -> dict[str, pa.Table]:
        records = {kind: self.chart.columns(kind) for kind in _TABLES}
        conditions, drugs, tests = records["condition"], records["drug"], records["measurement"]
        conditions["end"] = conditions["day"]
        drugs["end"] = np.minimum(drugs["day"] + drugs["supply"] - 1, self.chart.people.last_day[drugs["person"]])
        tables = self._people() | self._visits() | self._eras(take(conditions, conditions["concept"] != 0), drugs)
        for kind, (table, date) in _TABLES.items():
            rows = records[kind]
            tables[table] = self._keys(table, rows) | {
                f"{kind}_concept_id": rows["concept"],
                date: self._dates(rows, "day"),
                f"{kind}_type_concept_id": np.full(len(rows["day"]), self.origin),
                "provider_id": rows["provider"] + 1,
                "visit_occurrence_id": self._ids("visit_occurrence", rows["visit"]),
            }
        tables["condition_occurrence"]["condition_end_date"] = self._dates(conditions, "end")
        tables["drug_exposure"] |= {"drug_exposure_end_date": self._dates(drugs, "end"), "days_supply": drugs["supply"]}
        results = {"value_as_number": "value", "unit_concept_id": "unit", "range_low": "low", "range_high": "high"}
        tables["measurement"] |= {column: pa.array(tests[key], from_pandas=True) for column, key in results.items()}
        return {table: pa.table(columns) for table, columns in tables.items()}

    def _ids(self, table: str, rows: NDArray[Any]) -> NDArray[Any]:
        return self.written[table] + 1 + rows

    def _keys(self, table: str, rows: Columns) -> dict[str, Any]:
        return {
            f"{table}_id": self._ids(table, np.arange(len(rows["person"]))),
            "person_id": self._ids("person", rows["person"]),
        }

    def _dates(self, rows: Columns, key: str) -> pa.Array:
        return pa.array((self.chart.people.index_date[rows["person"]] + rows[key]).astype(np.int32), pa.date32())

    def _people(self) -> dict[str, dict[str, Any]]:
        site, people, rng = self.chart.site, self.chart.people, self.chart.rng
        count = len(people)
        everyone = np.arange(count)
        year = people.index_date.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
        race = rng.choice([*RACES, 0], count, p=[*site.races, 1 - sum(site.races)])
        back = np.flatnonzero(people.gap <= people.last_day)
        periods = {
            "person": np.concatenate([everyone, back]),
            "day": np.concatenate([people.first_day, people.gap[back] + GAP_DAYS]),
        }
        periods["end"] = people.period_end(periods["person"], periods["day"])
        dead = {"person": everyone[people.dies], "day": people.last_day[people.dies]}
        return {
            "person": {
                "person_id": self._ids("person", everyone),
                "gender_concept_id": np.where(people.traits["female"], FEMALE, MALE),
                "year_of_birth": year - people.age,
                "race_concept_id": race,
                "ethnicity_concept_id": np.where(self.chart.chance(count, 0.1), HISPANIC, NOT_HISPANIC) * (race != 0),
            },
            "observation_period": self._keys("observation_period", periods)
            | {
                "observation_period_start_date": self._dates(periods, "day"),
                "observation_period_end_date": self._dates(periods, "end"),
                "period_type_concept_id": np.full(len(periods["day"]), self.origin),
            },
            "death": {
                "person_id": self._ids("person", dead["person"]),
                "death_date": self._dates(dead, "day"),
                "death_type_concept_id": np.full(len(dead["day"]), self.origin),
            },
        }

    def _visits(self) -> dict[str, dict[str, Any]]:
        visits = self.chart.columns("visit")
        return {
            "visit_occurrence": self._keys("visit_occurrence", visits)
            | {
                "visit_concept_id": visits["concept"],
                "visit_start_date": self._dates(visits, "day"),
                "visit_end_date": self._dates(visits, "end"),
                "visit_type_concept_id": np.full(len(visits["day"]), self.origin),
                "provider_id": visits["provider"] + 1,
            }
        }

    def _eras(self, conditions: Columns, drugs: Columns) -> dict[str, dict[str, Any]]:
        products, ingredients = np.array(sorted(catalogue().ingredients.items())).T
        drugs = drugs | {"concept": ingredients[np.searchsorted(products, drugs["concept"])]}
        tables = {}
        for kind, rows in (("condition", conditions), ("drug", drugs)):
            joined = eras(rows["person"], rows["concept"], rows["day"], rows["end"])
            tables[f"{kind}_era"] = self._keys(f"{kind}_era", joined) | {
                f"{kind}_concept_id": joined["concept"],
                f"{kind}_era_start_date": self._dates(joined, "day"),
                f"{kind}_era_end_date": self._dates(joined, "end"),
                f"{_TABLES[kind][0]}_count": joined["count"],
                **({"gap_days": joined["gap"]} if kind == "drug" else {}),
            }
        return tables
