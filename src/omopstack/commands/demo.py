"""`demo`: the bundled study, cut down, on five small simulated databases."""

import json
from pathlib import Path

from omopstack.commands.report import Report
from omopstack.commands.rounds import run
from omopstack.commands.simulate import simulate
from omopstack.errors import OmopstackError
from omopstack.files import write_text
from omopstack.resources import COHORTS
from omopstack.simulation import DEMO_OUTCOMES
from omopstack.spec.reading import read_json, read_text

PEOPLE = 6000
NAME = "depression_demo"
SETTINGS = {"name": NAME, "labelBudgets": [500, 2000], "jointOutcomes": [["nausea", "diarrhea"]]}


def demo(out: str | Path, *, jobs: int | None = None) -> Report:
    """Writes the simulated databases and the study into `out`, and runs it there."""
    out, study = Path(out), read_json(COHORTS / "study.json") | SETTINGS
    if (out / "study.json").exists() and NAME not in read_text(out / "study.json"):
        raise OmopstackError(f"{out / 'study.json'}: is not the demo's, which would replace it. Choose another --out.")
    databases = simulate(out, PEOPLE)
    study["outcomes"] = [outcome for outcome in study["outcomes"] if outcome["name"] in DEMO_OUTCOMES]
    for cohort in (study["target"], *study["outcomes"]):
        text = read_text(COHORTS / cohort["definition"])
        cohort["definition"] = f"cohorts/{cohort['name']}.json"
        write_text(out / cohort["definition"], text)
    write_text(out / "study.json", json.dumps(study, indent=2) + "\n")
    return run(out / "study.json", databases, out, jobs=jobs)
