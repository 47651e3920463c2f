"""Builds and opens a report of 5 databases, 21 outcomes, 8 budgets and 3 repeats.

python -m benchmarks.report
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from omopstack.commands.report import report
from tests.report.outboxes import network, study_of, write

RUNS = 5
BUDGETS = [250, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000]


def make_outboxes(folder: Path) -> Path:
    outcomes = [f"outcome_{number}" for number in range(21)]
    study = study_of(outcomes, labelBudgets=BUDGETS, repeats=3, jointOutcomes=[outcomes[:2]])
    return write(network(study, ["ccae", "mdcd", "mdcr", "optum_claims", "optum_ehr"], coefficients=300), folder)


def seconds_to_open(browser: Browser, path: Path) -> float:
    """Until the filters work and every unfolded figure is drawn."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_function("() => document.body.dataset.ready")
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    seconds = time.perf_counter() - start
    page.close()
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        outboxes, builds = make_outboxes(Path(scratch) / "outboxes"), []
        for _ in range(RUNS):
            start = time.perf_counter()
            path = report(outboxes, Path(scratch) / "report").path
            builds.append(time.perf_counter() - start)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opens = [seconds_to_open(browser, path) for _ in range(RUNS)]
        print(f"| Report of 5 databases, 21 outcomes, 8 budgets, 3 repeats | Median of {RUNS} |\n|---|---|")
        print(f"| Size | {path.stat().st_size / 1e6:.1f} MB |")
        for name, seconds in (("Build", builds), ("Open in Chromium", opens)):
            print(f"| {name} | {statistics.median(seconds):.2f} s |")


if __name__ == "__main__":
    main()
