"""The tables, charts and sentences that a card's page and a monitoring page share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from foldstack.binning.bins import format_number
from foldstack.features.findings import LARGE_SHIFT
from foldstack.reports import charts
from foldstack.reports.rendering import format_percent
from foldstack.scorecard.cutoffs import CutoffFigures
from foldstack.scorecard.performance import BandFigures, SampleFigures
from foldstack.scorecard.stability import PeriodFigures, find_shifted

Row = dict[str, Any]


def format_share(share: float | None) -> str:
    return "" if share is None else format_percent(share)


def describe_ranking(sample: SampleFigures, where: str) -> str:
    if sample["gini"] is None:
        return f"The rows {where} have one class only, so there is no Gini or KS."
    return (
        f"{where[0].upper()}{where[1:]}, Gini is {sample['gini']:.3f} ± "
        f"{sample['gini_margin']:.3f} and KS {sample['ks']:.3f}. The card predicts a bad rate of "
        f"{sample['expected_rate']:.1%}, and {sample['bad_rate']:.1%} were bad."
    )


def describe_cutoff(sample: SampleFigures, where: str) -> str | None:
    if not (cutoff := sample["cutoff"]):
        return None
    start = (
        f"The cut-off is {format_number(cutoff['points'])} points. {where[0].upper()}{where[1:]}"
    )
    if cutoff["approved_bad_rate"] is None:
        return f"{start}, it approves nobody."
    return (
        f"{start}, it approves {format_percent(cutoff['approval_rate'])} of applicants, and takes "
        f"the bad rate from {sample['bad_rate']:.1%} to {cutoff['approved_bad_rate']:.1%}."
    )


def list_samples(samples: Mapping[str, Mapping[str, Any]]) -> list[Row]:
    """List samples side by side. Those of a card from before format 4 lack some figures."""

    def show(value: float | None, form: str = "{:.3f}") -> str:
        return "" if value is None else form.format(value)

    return [
        {
            "sample": name,
            "rows": sample.get("rows"),
            "Gini": show(sample["gini"]) + show(sample.get("gini_margin"), " ± {:.3f}"),
            "KS": show(sample["ks"]),
            "AUC": show(sample["auc"]),
            "bad rate": format_share(sample.get("bad_rate")),
            "predicted bad rate": format_share(sample.get("expected_rate")),
        }
        for name, sample in samples.items()
    ]


def list_bands(bands: Sequence[BandFigures]) -> list[Row]:
    return [
        {
            "score": band["band"],
            "rows": round(band["rows"]),
            "bads": round(band["bads"]),
            "bad rate": format_percent(band["bad_rate"]),
            "predicted bad rate": format_percent(band["expected_rate"]),
            "approval rate": format_percent(band["accepted"]),
            "bad rate of the approved": format_percent(band["accepted_bad_rate"]),
        }
        for band in bands
    ]


def list_cutoffs(cutoffs: Sequence[CutoffFigures], chosen: float | None = None) -> list[Row]:
    return [
        {
            "cut-off": format_number(each["points"]) + " (chosen)" * (each["points"] == chosen),
            "approval rate": format_percent(each["approval_rate"]),
            "bad rate of the approved": format_share(each["approved_bad_rate"]),
            "bad rate of the declined": format_share(each["declined_bad_rate"]),
            "share of bads declined": format_share(each["bads_declined"]),
        }
        for each in cutoffs
    ]


def list_periods(periods: Sequence[PeriodFigures]) -> list[Row]:
    return [
        {
            "period": period["period"],
            "rows": period["rows"],
            "mean score": f"{period['mean_score']:.1f}",
            "PSI of the score": f"{period['psi']:.3f}",
            "by chance, up to": f"{period['shifts'][0]['noise']:.3f}",
            "shifted": bool(is_shifted[0]),
            "bad rate": format_share(period["bad_rate"]),
            "predicted bad rate": format_percent(period["expected_rate"]),
        }
        for period, is_shifted in zip(periods, find_shifted(periods), strict=True)
    ]


def list_shifts(periods: Sequence[PeriodFigures]) -> list[Row]:
    """List each feature's shift in the first period, judged as one among all the periods'."""
    first, is_shifted = periods[0], find_shifted(periods)[0]
    rows = zip(["(the score)", *first["features"]], first["shifts"], is_shifted, strict=True)
    return [
        {
            "feature": name,
            "PSI": f"{shift['psi']:.3f}",
            "by chance, up to": f"{shift['noise']:.3f}",
            "shifted": bool(has_shifted),
        }
        for name, shift, has_shifted in rows
    ]


def draw_calibration(samples: Mapping[str, Sequence[BandFigures]]) -> Markup:
    series = {
        name: ([band["expected_rate"] for band in bands], [band["bad_rate"] for band in bands])
        for name, bands in samples.items()
    }
    top = max(max(predicted) for predicted, _ in series.values())
    axes: Row = {"x": "predicted bad rate", "y": "bad rate", "x_unit": "%", "y_unit": "%"}
    guide = ([0, top], [0, top])
    return charts.lines(series, guide=guide, zero=True, title="Calibration by band", **axes)


def draw_psi(periods: Sequence[PeriodFigures]) -> Markup:
    """Shade only what chance does not explain, since every small period has a high PSI."""
    values, noise = (
        np.array([[shift[key] for shift in period["shifts"][1:]] for period in periods]).T
        for key in ("psi", "noise")
    )
    shades = -np.where(find_shifted(periods).T[1:], values, np.clip(values - noise, 0, 0.02))
    axes = list(periods[0]["features"]), [period["period"] for period in periods]
    note = "Strong colour marks a shift that is over 0.1, and more than chance explains."
    return charts.heat_map(
        values, *axes, title="PSI by feature", note=note, shades=shades / LARGE_SHIFT
    )
