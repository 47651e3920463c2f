"""`omopstack init`: the bundled study, as a starting point."""

from pathlib import Path

from omopstack.commands.starter_files import write_starter_files
from omopstack.resources import COHORTS


def init(out: str | Path) -> Path:
    """Writes the bundled depression study to `out/study.json`, which it returns, and its cohorts to `out/cohorts/`."""
    out = Path(out)
    files = {out / "cohorts" / path.name: path.read_text("utf-8") for path in sorted(COHORTS.glob("depression/*.json"))}
    study = out / "study.json"
    files[study] = (COHORTS / "study.json").read_text("utf-8").replace('"depression/', '"cohorts/')
    write_starter_files(files)
    return study
