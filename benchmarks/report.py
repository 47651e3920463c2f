"""Builds and opens a report of 5 databases, 21 outcomes, 8 budgets and 3 repeats.

Run from the top of the checkout: python -m benchmarks.report
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright
from tests.report.outboxes import network, study_of, write

from omopstack.commands.report import report

RUNS = 5
BUDGETS = [250, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000]


def make_outboxes(folder: Path) -> Path:
    outcomes = [f"outcome_{number}" for number in range(21)]
    study = study_of(outcomes, labelBudgets=BUDGETS, repeats=3, jointOutcomes=[outcomes[:2]])
    return write(network(study, ["ccae", "mdcd", "mdcr", "optum_claims", "optum_ehr"], coefficients=300), folder)


def open_once(browser: Browser, path: Path) -> tuple[float, float]:
    """Seconds until the page answers its filters, and then until its first figure is drawn."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    ready = time.perf_counter()
    page.locator("details[open] figure").first.evaluate("node => node.scrollIntoView()")
    page.wait_for_selector("figure .point", state="attached")
    drawn = time.perf_counter()
    page.close()
    return ready - start, drawn - ready


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        outboxes, builds = make_outboxes(Path(scratch) / "outboxes"), []
        for _ in range(RUNS):
            start = time.perf_counter()
            path = report(outboxes, Path(scratch) / "report").path
            builds.append(time.perf_counter() - start)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opens, draws = zip(*(open_once(browser, path) for _ in range(RUNS)), strict=True)
        print(f"| Report of 5 databases, 21 outcomes, 8 budgets, 3 repeats | Median of {RUNS} |\n|---|---|")
        print(f"| Size | {path.stat().st_size / 1e6:.1f} MB |")
        for name, seconds in (("Build", builds), ("Open in Chromium", opens), ("Draw the first figure", draws)):
            print(f"| {name} | {statistics.median(seconds):.2f} s |")


if __name__ == "__main__":
    main()
