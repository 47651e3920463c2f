"""What may be claimed, on tables small enough to check by hand."""

import numpy as np
import pytest

from omopstack.reporting.results import Results
from omopstack.reporting.summary import headlines, summary_lines
from omopstack.reporting.verdicts import Verdicts
from tests.report.outboxes import outbox_of, study_of, with_interval

BUDGETS = [500, 2000, 8000]
FREE = ["fusion_logit", "fusion_mean", "fusion_auc", "fusion_age", *(f"single:s{number}" for number in range(7))]


def figure(method, labels=0, auc=0.7, repeat=1, outcome="stroke", events=200, **more):
    row = {"outcome": outcome, "method": method, "labels": labels, "repeat": repeat, "status": "ok"}
    return row | with_interval(auc, 0.02) | {"label_events": labels // 50, "test_events": events} | more


def failure(method, labels, status="too_few_events", repeat=1, outcome="stroke"):
    return {"outcome": outcome, "method": method, "labels": labels, "repeat": repeat, "status": status}


def gain(method, labels, difference, error=0.0101, reference="adaptive", repeat=1, outcome="stroke"):
    row = {"outcome": outcome, "method": method, "labels": labels, "repeat": repeat, "reference": reference}
    return row | with_interval(difference, error, estimate="_difference")


def verdicts_of(performance, comparisons=(), outcomes=("stroke",), **settings):
    study = study_of(outcomes, labelBudgets=BUDGETS, **settings)
    return Verdicts(Results([outbox_of(study, "north", {"performance": performance, "comparisons": comparisons})]))


def winners(performance, comparisons, **settings):
    return [rival["method"] for rival in verdicts_of(performance, comparisons, **settings).answers[0].better]


def both(labels=8000, **more):
    return [figure("adaptive", labels, **more), figure("custom", labels, **more)]


@pytest.mark.parametrize(("z", "others", "claimed"), [(1.9, 0, 0), (2.1, 0, 1), (2.87, 11, 0), (2.93, 11, 1)])
def test_the_bar_rises_with_the_number_of_methods(z, others, claimed):
    """R's qt(1 - 0.025 / 12, 199) is 2.899."""
    performance = [*both(), *map(figure, FREE[:others])]
    assert winners(performance, [gain("custom", 8000, z * 0.0301, 0.0301)]) == ["custom"] * claimed


def test_few_events_raise_the_bar():
    assert winners(both(events=10), [gain("custom", 8000, 2.1 * 0.0301, 0.0301)]) == []


def test_rounding_alone_makes_no_winner():
    assert winners(both(), [gain("custom", 8000, 0.01, 0)]) == []
    assert winners(both(), [gain("custom", 8000, 0, 0)]) == []


def test_repeats_narrow_no_interval_and_their_spread_widens_it():
    performance = [row for repeat in (1, 2, 3, 4) for row in both(repeat=repeat)]

    def combined(differences):
        comparisons = [gain("custom", 8000, value, 0.01, repeat=repeat) for repeat, value in enumerate(differences, 1)]
        [pair] = verdicts_of(performance, comparisons, repeats=4).answers[0].rivals
        return pair["auc_difference"], pair["auc_high"] - pair["auc_difference"], pair["auc_verdict"]

    assert combined([0.015] * 4) == pytest.approx((0.015, 0.0196, 0))
    assert combined([0.025] * 4) == pytest.approx((0.025, 0.0196, 1))
    # The repeats' mean has a standard error of 0.01, which adds in quadrature.
    assert combined([0.055, 0.015, 0.015, 0.015]) == pytest.approx((0.025, 0.0196 * 2**0.5, 0), abs=1e-6)


def test_a_method_that_failed_in_some_repeats_does_not_win_on_the_others():
    performance = [*both(), figure("adaptive", 8000, repeat=2), failure("custom", 8000, repeat=2)]
    assert winners(performance, [gain("custom", 8000, 0.1)], repeats=2) == []


def test_a_lower_log_loss_is_better():
    comparison = gain("custom", 8000, 0) | with_interval(-0.05, 0.001, "log_loss", "_difference")
    row = verdicts_of(both(), [comparison]).head_to_head.row(0, named=True)
    assert (row["log_loss_better"], row["log_loss_worse"], row["auc_better"]) == (1, 0, 0)


def test_equal_methods_seldom_give_a_winner():
    random, outcomes = np.random.default_rng(1), [f"o{number}" for number in range(400)]
    performance = [figure("adaptive", 8000, outcome=name) for name in outcomes]
    performance += [figure(method, outcome=name) for name in outcomes for method in FREE]
    comparisons = [gain(method, 8000, random.normal(0, 0.0101), outcome=name) for name in outcomes for method in FREE]
    answers = verdicts_of(performance, comparisons, outcomes).answers
    assert np.mean([any(rival["auc_low"] > 0 for rival in answer.rivals) for answer in answers]) > 0.15
    assert np.mean([bool(answer.better) for answer in answers]) < 0.04


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ((-0.1, 0.05, 0.08), ("overtakes", 2000, 40, 0.05)),
        ((0.05, 0.06, 0.08), ("overtakes", 500, 10, 0.05)),
        ((0.05, 0.01, 0.08), ("overtakes", 8000, 160, 0.08)),
        ((None, None, 0.08), ("overtakes", 8000, 160, 0.08)),
        ((-0.1, 0.05, 0.01), ("not_within_range", None, None, 0.01)),
        ((-0.1, 0.05, None), ("not_within_range", None, None, 0.05)),
        ((None, None, None), ("no_custom_figure", None, None, None)),
    ],
)
def test_the_crossover_is_where_custom_stays_clearly_ahead(differences, expected):
    performance, comparisons = [], []
    for labels, difference in zip(BUDGETS, differences, strict=True):
        custom = failure("custom", labels) if difference is None else figure("custom", labels)
        performance += [figure("logistic", labels), custom]
        comparisons += [] if difference is None else [gain("logistic", labels, -difference, reference="custom")]
    table = verdicts_of(performance, comparisons, methods=["custom", "logistic"]).crossover
    assert table[["status", "labels", "label_events", "auc_difference"]].rows() == [expected]
    assert table[["stack", "largest_labels", "largest_label_events"]].rows() == [("logistic", 8000, 160)]


def test_the_answer_is_at_the_largest_budget_that_fits():
    performance = [*both(500, auc=0.6), *both(2000, auc=0.8)]
    performance += [failure(method, 8000, "budget_too_large") for method in ("adaptive", "custom")]
    [answer] = verdicts_of(performance, [gain("custom", 500, 0.1), gain("custom", 2000, 0)]).answers
    assert (answer.figure["labels"], answer.figure["auc"], answer.better) == (2000, 0.8, [])
    assert (answer.crossover["status"], answer.crossover["largest_labels"]) == ("not_within_range", 2000)


@pytest.mark.parametrize(("counts", "middle"), [((0, -10, 10), -10), ((-10, 0, 0), 0), ((-10, 20, 10), 10)])
def test_hidden_counts_are_never_averaged(counts, middle):
    performance = [figure("adaptive", 500, repeat=at, label_events=count) for at, count in enumerate(counts, 1)]
    assert verdicts_of(performance, repeats=3).answers[0].figure["label_events"] == middle


def test_means_are_over_shared_tasks_only():
    performance = [figure("adaptive", 500, 0.8), figure("custom", 500, 0.75), figure("fusion_logit", 0, 0.78)]
    performance += [figure("adaptive", 500, 0.6, outcome="rare"), figure("fusion_logit", 0, 0.58, outcome="rare")]
    performance += [failure("custom", 500, outcome="rare")]
    verdicts = verdicts_of(performance, outcomes=("stroke", "rare"))
    assert verdicts.head_to_head[["method", "tasks", "left_out", "auc", "auc_focus"]].rows() == [
        ("fusion_logit", 2, 0, pytest.approx(0.68), pytest.approx(0.7)),
        ("custom", 1, 1, 0.75, 0.8),
    ]
    assert [line.strip() for line in summary_lines(verdicts)[-2:]] == [
        "500 labels: adaptive 0.700, fusion_logit 0.680 (2 of 2 tasks)",
        "where custom has a figure: adaptive 0.800, custom 0.750 (1 of 2 tasks)",
    ]


def test_headlines_count_what_was_found_and_what_was_left_out():
    performance = [*both(auc=0.8), *both(auc=0.52, outcome="weak"), failure("adaptive", 8000, outcome="rare")]
    comparisons = [gain("custom", 8000, 0.1), gain("custom", 8000, 0.01, outcome="weak")]
    answers = [text for _, text in headlines(verdicts_of(performance, comparisons, ("stroke", "weak", "rare")))]
    assert answers == [
        "Its median AUC over 2 tasks is 0.66, ranging from 0.52 to 0.80. "
        "On 1 task it is not clearly better than chance. It has no figure on 1 task.",
        "Yes, in AUC at the largest budget, on 1 of 2 tasks compared: Local model.",
        "It was clearly better on 1 task, by 8,000 labels. On 1 task it was not clearly better, "
        "up to the largest budget.",
    ]
