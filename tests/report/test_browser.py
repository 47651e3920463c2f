"""The page as a reader meets it, in Chromium."""

import shutil
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

from omopstack.commands.report import report
from tests.conftest import require
from tests.report.outboxes import network, study_of, write

SITES = ["east", "north", "south"]
MARKUP = '=1+1 </script><img src=x onerror="document.title=1"> <b>&amp;'
FIGURES = ["auc-2000", "auc-20000", "learning", "differences", "pooled", "calibration", "benefit", "subgroups"]
FIGURES += ["joint", "matrix"]
STRAY_TEXT = """() => [...document.querySelectorAll("figure svg")].flatMap((svg) => {
  const frame = svg.getBoundingClientRect();
  return [...svg.querySelectorAll("text")].filter((text) => {
    const box = text.getBoundingClientRect();
    return box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1;
  }).map((text) => text.textContent);
})"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    require(shutil.which("chromium"), "Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def opened(browser, path):
    """Fails on any script error, any refusal by the page's policy, and any request but that for the page."""
    page, noise = browser.new_page(offline=True, viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", lambda error: noise.append(error))
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda request: noise.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_function("() => document.body.dataset.ready")
    yield page
    page.close()
    assert noise == [path.as_uri()]


def report_of(folder, study, sites, **more):
    return report(write(network(study, sites, **more), folder), folder)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    titles = {"stroke": MARKUP, "treated": MARKUP, "seizure": "Seizure\b"}
    study = study_of(["seizure", "stroke"], titles, notes=[MARKUP], jointOutcomes=[["stroke", "seizure"]])
    return report_of(tmp_path_factory.mktemp("report"), study, SITES, covariate=MARKUP, simulated=True)


@pytest.fixture
def page(browser, made):
    with opened(browser, made.path) as page:
        yield page


def keep_only(page, field, value):
    menu = page.locator(f"[data-field={field}]")
    menu.locator("summary").click()
    menu.get_by_role("button", name="None").click()
    menu.locator(f"input[value='{value}']").check()
    page.keyboard.press("Escape")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_every_figure_is_drawn_and_says_that_it_is_simulated(page):
    assert page.locator("figure").evaluate_all("nodes => nodes.map((node) => node.dataset.figure)") == FIGURES
    headings = texts(page, "figure svg .heading")
    assert len(headings) == len(FIGURES)
    assert all(heading.endswith("simulated data") for heading in headings)
    marks = page.locator("#figure-auc-2000 .legend path").evaluate_all(
        "nodes => nodes.map((node) => [node.getAttribute('d'), node.getAttribute('fill')])"
    )
    assert [len(set(part)) for part in zip(*marks, strict=True)] == [6, 6]


def test_marks_stand_where_the_axis_puts_their_figures(page, made):
    keep_only(page, "database", "north")
    keep_only(page, "method", "adaptive")
    panel = page.locator("#figure-auc-20000 .panel")
    ticks = panel.locator("text[text-anchor=end]:not([transform])").evaluate_all(
        "nodes => nodes.map((node) => [+node.textContent, node.getAttribute('y') - 4])"
    )
    (low, bottom), (high, top) = ticks[0], ticks[-1]
    heights = panel.locator(".series path[transform]").evaluate_all(
        "nodes => nodes.map((node) => node.transform.baseVal[0].matrix.f)"
    )
    expected = made.performance.filter(database="north", method="adaptive", labels=20_000)["auc"].to_list()
    assert [low + (y - bottom) / (top - bottom) * (high - low) for y in heights] == pytest.approx(expected, abs=5e-4)


def test_filters_reach_tables_and_figures(page):
    keep_only(page, "outcome", "stroke")
    keep_only(page, "database", "south")
    keep_only(page, "method", "single:east")
    expect(page.locator("#answers tbody tr:visible")).to_have_count(1)
    expect(page.locator("#answer")).to_contain_text("The filters hide 5 of 6 rows.")
    assert texts(page, "#head-to-head-2000 tbody tr:visible th") == ["Model of east"]
    [mark] = texts(page, "#figure-auc-2000 .series title")
    assert mark.splitlines()[:3] == ["Model of east", "south", MARKUP]
    expect(page.locator("#figure-calibration")).to_contain_text("Nothing has a figure under these filters.")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#answers tbody tr:visible")).to_have_count(6)
    expect(page.locator("#figure-calibration .title")).to_have_text([f"{site} · 20,000 labels" for site in SITES])


def test_a_figure_follows_its_own_choices_and_saves_as_svg(page):
    figure = page.locator("#figure-subgroups")
    for name, label in (("outcome", MARKUP), ("labels", "2,000"), ("measure", "Calibration slope")):
        figure.locator(f"select[name={name}]").select_option(label=label)
    for name, expected in (
        ("subgroups", ["east · 2,000 labels", "Calibration slope", MARKUP]),
        ("matrix", ["Seizure"]),
    ):
        with page.expect_download() as download:
            page.locator(f"#figure-{name}").get_by_role("button", name="Save as SVG").click()
        saved = ElementTree.parse(download.value.path()).getroot()
        assert download.value.suggested_filename.endswith(".svg")
        assert saved.tag == "{http://www.w3.org/2000/svg}svg"
        assert all(text in "".join(saved.itertext()) for text in [*expected, "simulated data"])


def test_markup_stays_text_and_no_spreadsheet_cell_is_a_formula(page, made):
    for selector in ("h1", "#answers", "#models td.name", "#missing td.name", "#methods .note", "#figure-matrix"):
        assert MARKUP in " ".join(texts(page, selector))
    assert page.locator("img").count() == 0
    assert page.title().startswith("trial")
    tables = [path.read_text() for path in made.path.parent.glob("*.csv")]
    assert len(tables) == 3
    assert not any("=" in table for table in tables)


def test_the_answer_needs_no_script(browser, made):
    page = browser.new_page(java_script_enabled=False)
    page.goto(made.path.as_uri())
    expect(page.locator(".headlines")).to_contain_text("Its median AUC over 6 tasks")
    expect(page.locator("#answers tbody tr:visible")).to_have_count(6)
    page.close()


def test_the_largest_study_stays_small_and_prints_whole(browser, tmp_path):
    outcomes = [f"outcome_{number}" for number in range(21)]
    titles = dict.fromkeys(outcomes[::5], "Ventricular arrhythmia and sudden cardiac death")
    study = study_of(outcomes, titles, labelBudgets=[250, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000])
    path = report_of(tmp_path, study, [*SITES, "optum_claims", "west"]).path
    assert path.stat().st_size < 10_000_000
    with opened(browser, path) as page:
        assert page.locator("#budgets svg").count() == 2
        page.get_by_text("500 labels", exact=True).click()
        expect(page.locator("#budgets svg")).to_have_count(3)
        page.emulate_media(media="print")
        page.evaluate("() => dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#budgets svg").count() == 8
        assert page.locator("section details:not([open]), nav:visible, button:visible").count() == 0
        assert page.evaluate(STRAY_TEXT) == []


@pytest.mark.parametrize(
    ("settings", "figures"),
    [({"labelBudgets": [2000]}, 8), ({"labelBudgets": []}, 6), ({"methods": ["logistic"]}, 7), ({"methods": []}, 4)],
)
def test_the_smallest_studies_are_drawn(browser, tmp_path, settings, figures):
    with opened(browser, report_of(tmp_path, study_of(**settings), SITES[:2]).path) as page:
        assert page.locator("figure").count() == page.locator("figure:has(.series, .cell)").count() == figures
        assert page.evaluate(STRAY_TEXT) == []
