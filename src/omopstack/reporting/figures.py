"""What each figure shows, as tidy tables and descriptions that the page's script draws."""

from typing import Any

import polars as pl

from omopstack.reporting.bands import TREAT_ALL, net_benefit, observed_risks
from omopstack.reporting.estimates import over_repeats
from omopstack.reporting.listings import JOINT
from omopstack.reporting.pooling import OverSites, largest_figures
from omopstack.reporting.results import HAS_FIGURE, SINGLE, TASK, Results
from omopstack.reporting.verdicts import Verdicts
from omopstack.reporting.wording import JOINT_METHODS, SUBGROUPS, count, method_name, target_name

POOLED = "(pooled)"
AUC = {"field": "auc", "label": "AUC", "interval": "auc"}
CALIBRATION = [
    {"field": "calibration_intercept", "label": "Calibration intercept", "guide": 0},
    {"field": "calibration_slope", "label": "Calibration slope", "guide": 1},
]
MEASURES = [
    AUC,
    {"field": "auprc", "label": "AUPRC"},
    {"field": "brier", "label": "Brier score"},
    {"field": "log_loss", "label": "Log loss"},
    *CALIBRATION,
]
Figure = dict[str, Any]


def budget_figure(budget: int) -> str:
    return f"auc-{budget}"


def describe_figures(results: Results) -> dict[str, Figure]:
    """A figure has a panel for each `panel` value, and shows one value at a time of each field in `pick`."""
    focus = method_name(results.focus)
    by_outcome = {"field": "outcome", "scale": "category"}
    by_labels = {"field": "labels", "scale": "budgets", "label": "Local labels"}
    per_task = {"panel": "database", "series": "method", "pick": ["outcome", "labels"]}
    curves = per_task | {"pick": ["outcome"], "x": by_labels, "lines": True}
    budgets = {
        budget_figure(budget): per_task
        | {
            "title": f"Each method with {count(budget)} local labels" if budget else "Each method, with no labels",
            "table": "performance",
            "labels": budget,
            "pick": [],
            "x": by_outcome,
            "measures": MEASURES,
        }
        for budget in results.budgets
    }
    return budgets | {
        "learning": curves | {"title": "Learning curves", "table": "performance", "measures": MEASURES},
        "differences": curves
        | {
            "title": f"Each method less {focus}, on the same people",
            "table": "differences",
            "measures": [
                {"field": f"{name}_difference", "label": f"Difference in {label}", "interval": name, "guide": 0}
                for name, label in (("auc", "AUC"), ("log_loss", "log loss"))
            ],
        },
        "pooled": {
            "title": f"{focus} at each site, and pooled",
            "table": "pooled",
            "series": "database",
            "pick": [],
            "x": by_outcome,
            "measures": [AUC],
        },
        "calibration": per_task
        | {
            "title": "Calibration",
            "table": "calibration",
            "lines": True,
            "x": {"field": "mean_risk", "scale": "risk", "label": "Predicted risk"},
            "measures": [{"field": "observed", "label": "Observed risk", "interval": "observed", "guide": "diagonal"}],
        },
        "benefit": per_task
        | {
            "title": "Net benefit",
            "table": "benefit",
            "lines": True,
            "x": {"field": "threshold", "scale": "risk", "label": "Risk threshold"},
            "measures": [{"field": "net_benefit", "label": "Net benefit", "guide": 0}],
        },
        "subgroups": per_task
        | {
            "title": "Performance by sex and age",
            "table": "subgroups",
            "x": {"field": "subgroup", "scale": "category"},
            "measures": [AUC, *CALIBRATION],
        },
        "joint": per_task
        | {
            "title": "Each combination of outcomes",
            "table": "joint",
            "pick": ["outcomes", "labels"],
            "x": {"field": "target", "scale": "category"},
            "measures": [*CALIBRATION, AUC],
        },
        "matrix": {
            "title": "AUC of each base model at each site",
            "table": "matrix",
            "panel": "outcome",
            "matrix": True,
            "pick": [],
            "measures": [AUC],
        },
    }


def figure_tables(verdicts: Verdicts, pooled: list[OverSites]) -> dict[str, pl.DataFrame]:
    results, aucs = verdicts.results, ["auc", "auc_low", "auc_high"]
    summaries = pl.DataFrame(
        [(POOLED, row.outcome, row.auc.estimate, row.auc.low, row.auc.high) for row in pooled],
        schema=dict.fromkeys(TASK, pl.String) | dict.fromkeys(aucs, pl.Float64),
        orient="row",
    )
    elsewhere = verdicts.figures.filter(pl.col("method").str.starts_with(SINGLE))
    at_home = results.tables["training"].filter(HAS_FIGURE)
    return {
        "performance": verdicts.figures.drop("test_people"),
        "differences": verdicts.against_focus.filter(pl.col("labels") > 0).drop(
            "reference", "critical", "^.*_verdict$"
        ),
        "pooled": pl.concat([largest_figures(verdicts).select(*TASK, *aucs), summaries]),
        "calibration": observed_risks(results.tables["calibration"]),
        "benefit": net_benefit(results.tables["calibration"]),
        "subgroups": results.tables["subgroups"].filter(HAS_FIGURE).drop("status"),
        "matrix": pl.concat(
            [
                elsewhere.select(*TASK, *aucs, source=pl.col("method").str.strip_prefix(SINGLE)),
                at_home.select(*TASK, *aucs, source="database"),
            ]
        ),
        "joint": over_repeats(results.tables["joint"], JOINT).drop("test_people", "test_events"),
    }


def set_title(results: Results, outcomes: str) -> str:
    names = outcomes.split("+")
    if len(names) == 1:
        return results.titles[outcomes]
    return ", ".join(f"{chr(ord('A') + place)}: {results.titles[name]}" for place, name in enumerate(names))


def display_names(results: Results) -> dict[str, list[tuple[str, str]]]:
    """For each field, its values in the order in which they are shown, with their names."""
    sources = {*results.outboxes, *(name.removeprefix(SINGLE) for name in results.methods if name.startswith(SINGLE))}
    targets = sorted(
        results.tables["joint"]["target"].unique(),
        key=lambda name: (name[0], name.count("1") * (name[0] == "p"), target_name(name)),
    )
    sets = ["+".join(names) for names in results.study.joint_outcomes]
    return {
        "database": [*((name, name) for name in results.outboxes), (POOLED, "Pooled")],
        "source": [(name, name) for name in sorted(sources, key=lambda name: (name not in results.outboxes, name))],
        "outcome": [(name, results.titles[name]) for name in results.outcomes],
        "outcomes": [(name, set_title(results, name)) for name in sets],
        "method": [
            *((name, method_name(name)) for name in (*results.methods, *JOINT_METHODS)),
            (TREAT_ALL, "Treat all"),
        ],
        "subgroup": list(SUBGROUPS.items()),
        "target": [(name, target_name(name)) for name in targets],
    }
