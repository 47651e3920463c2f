"""`omopstack import`: a PLP model design or Strategus analysis specification, as study files."""

import json
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from omopstack.commands.starter_files import write_starter_files
from omopstack.ohdsi.design import Design, read_design
from omopstack.ohdsi.r_json import printable
from omopstack.ohdsi.specification import Cohort, Specification
from omopstack.spec.base import Name
from omopstack.spec.reading import parse
from omopstack.spec.study import Study


@dataclass(frozen=True)
class Imported:
    study: Path
    left_behind: list[str]
    """What the study files do not say, as also written to import-notes.txt."""
    studies: list[Path]
    """`study` and any further ones, for designs with another target, population or set of covariates."""


def import_study(file: str | Path, out: str | Path) -> Imported:
    """Writes `out/study.json`, `out/cohorts/` and `out/import-notes.txt`. Replaces no file that differs."""
    file, out = Path(file), Path(out)
    source = Specification(file)
    designs = [read_design(data, file, place) for place, data in source.designs.items()]
    groups = defaultdict[str, list[Design]](list)
    for design in designs:
        groups[json.dumps([design.target_id, design.settings], sort_keys=True)].append(design)
    used = dict.fromkeys(id_ for design in designs for id_ in (design.target_id, design.outcome_id))
    cohorts = {id_: source.cohorts.get(id_, Cohort()) for id_ in used}
    entries = _entries(cohorts)

    files = {out / entries[id_]["definition"]: c.definition for id_, c in cohorts.items() if c.definition}
    studies, notes = [], []
    name = _safe_name(file.stem) or "imported"
    for number, group in enumerate(groups.values(), 1):
        path = out / ("study.json" if number == 1 else f"study-{number}.json")
        study = _study(name if number == 1 else f"{name}_{number}", group, entries)
        parse(Study, study, path)
        files[path] = json.dumps(study, indent=2, ensure_ascii=False) + "\n"
        studies.append(path)
        if number > 1:
            notes.append(
                f"{path.name}: holds designs on the target {study['target']['name']} that differ from those of "
                "study.json in target, population or covariates. Run it as a study of its own."
            )
        if seeds := sorted({design.seed for design in group if design.seed not in (None, study.get("seed"))} - {None}):
            notes.append(f"splitSettings.seed: {path.name} has one seed. Not used: {', '.join(map(str, seeds))}.")
    notes += _cohort_notes(cohorts, entries, source) + _design_notes(designs) + list(dict.fromkeys(source.left_behind))
    heading = f"What the study files do not say of {printable(file.name)}:\n\n"
    files[out / "import-notes.txt"] = heading + "".join(f"- {note}\n" for note in notes)
    write_starter_files(files)
    return Imported(studies[0], notes, studies)


def _safe_name(title: str) -> str | None:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    try:
        return TypeAdapter(Name).validate_python("_".join(re.findall("[a-z0-9]+", plain))[:40].rstrip("_"))
    except ValidationError:
        return None


def _entries(cohorts: dict[int, Cohort]) -> dict[int, dict[str, Any]]:
    """Each cohort as study.json lists it. No name made from a title holds '-', so a name with one is never taken."""
    entries, taken = {}, set()
    for id_, cohort in cohorts.items():
        name = _safe_name(cohort.title or "") or f"cohort_{id_}"
        name = f"{name[:40]}-{id_}" if name in taken else name
        taken.add(name)
        entries[id_] = {
            "name": name,
            **({"title": cohort.title} if cohort.title else {}),
            **({"definition": f"cohorts/{name}.json"} if cohort.definition else {"cohortId": id_}),
        }
    return entries


def _study(name: str, group: list[Design], entries: dict[int, dict[str, Any]]) -> dict[str, Any]:
    target = entries[group[0].target_id]
    outcomes = [entries[id_] for id_ in dict.fromkeys(design.outcome_id for design in group)]
    seeds = [design.seed for design in group if design.seed is not None]
    return {
        "version": 1,
        "name": name,
        **({"seed": seeds[0]} if seeds else {}),
        "target": target,
        "outcomes": [
            entry | {"name": f"{entry['name'][:40]}-again"} if entry is target else entry for entry in outcomes
        ],
        **group[0].settings,
    }


def _cohort_notes(cohorts: dict[int, Cohort], entries: dict[int, dict[str, Any]], source: Specification) -> list[str]:
    notes = []
    for id_, cohort in cohorts.items():
        if not cohort.definition:
            why = "has no ATLAS definition" if cohort.subset_of is None else f"is a subset of cohort {cohort.subset_of}"
            notes.append(
                f"Cohort {id_} ({entries[id_]['name']}): {why}, so it is read from each site's cohort table. "
                "Generate it there first, or give it a definition."
            )
    if unused := [f"{id_} ({c.title or 'untitled'})" for id_, c in source.cohorts.items() if id_ not in cohorts]:
        notes.append(f"Cohorts that are no design's target or outcome: {', '.join(unused)}.")
    return notes


def _design_notes(designs: list[Design]) -> list[str]:
    """Each note once, with the numbers of its designs where it is not true of all."""
    numbers = defaultdict[str, list[str]](list)
    for number, design in enumerate(designs, 1):
        for note in dict.fromkeys(design.left_behind):
            numbers[note].append(str(number))
    return [note if len(at) == len(designs) else f"{note} (Design {', '.join(at)}.)" for note, at in numbers.items()]
