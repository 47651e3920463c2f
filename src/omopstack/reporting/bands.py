"""Calibration points and decision curves, from the counts in bands of predicted risk."""

import polars as pl

from omopstack.reporting.estimates import Z95
from omopstack.reporting.results import TASK

CURVE = [*TASK, "method", "labels"]
TREAT_ALL = "treat all"
_SHOWN = (pl.col("people") > 0) & (pl.col("events") >= 0)


def observed_risks(bands: pl.DataFrame) -> pl.DataFrame:
    """Each band's share of people with an event, with Wilson's 95% interval. Bands with a hidden count are left out."""
    people, share, z2 = pl.col("people"), pl.col("events") / pl.col("people"), Z95**2
    centre = (share + z2 / (2 * people)) / (1 + z2 / people)
    reach = Z95 * (share * (1 - share) / people + z2 / (4 * people**2)).sqrt() / (1 + z2 / people)
    return bands.filter(_SHOWN).select(
        *CURVE, "mean_risk", observed=share, observed_low=centre - reach, observed_high=centre + reach
    )


def _net_benefit(events: pl.Expr, people: pl.Expr, everyone: pl.Expr) -> pl.Expr:
    odds = pl.col("threshold") / (1 - pl.col("threshold"))
    return (events - (people - events) * odds) / everyone


def net_benefit(bands: pl.DataFrame) -> pl.DataFrame:
    """Of treating those at or above each band's lower edge, and of treating all. Treating none has zero."""
    whole = bands.sort(*CURVE, "band").filter(_SHOWN.fill_null(False).all().over(CURVE), pl.len().over(CURVE) > 1)
    events, people = (pl.col(name).cum_sum(reverse=True).over(CURVE) for name in ("events", "people"))
    # An edge inside a run of equal risks is no threshold that anyone could apply.
    splits_tie = (pl.col("mean_risk").shift(1).over(CURVE) >= pl.col("threshold")).fill_null(False)
    models = whole.with_columns(net_benefit=_net_benefit(events, people, pl.col("people").sum().over(CURVE)))
    treat_all = (
        whole.group_by(TASK, maintain_order=True)
        .agg(risk=pl.col("events").sum() / pl.col("people").sum())
        .join(
            pl.DataFrame({"share": [0, 0.25, 0.5, 0.75, 1, 1.1]}, strict=False),
            how="cross",
            maintain_order="left_right",
        )
        .with_columns(method=pl.lit(TREAT_ALL), labels=pl.lit(0, pl.Int64), threshold=pl.col("risk") * pl.col("share"))
        .with_columns(net_benefit=_net_benefit(pl.col("risk"), pl.lit(1), pl.lit(1)))
    )
    curves = (frame.select(*CURVE, "threshold", "net_benefit") for frame in (models.filter(~splits_tie), treat_all))
    return pl.concat(curves).filter(pl.col("threshold") < 1)
