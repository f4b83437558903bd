import re

import numpy as np
import pytest

from foldstack.reports import charts
from foldstack.reports.axes import Axis
from foldstack.reports.rendering import render, render_table

HOSTILE = ["<script>alert(1)</script>", "O'Brien", '"; DROP', "=1+1", "收入"]


def write_page(folder, *figures):
    file = folder / "page.html"
    page = render("reports/layout.html").replace("</body>", "".join(figures) + "</body>")
    file.write_text(page, encoding="utf-8")
    return file


def test_every_kind_of_chart_is_drawn_with_gaps_and_with_names_as_text(tmp_path, open_page):
    values = [0.5, None, -2, np.nan, 3]
    series, words = dict.fromkeys(HOSTILE, (range(5), values)), dict.fromkeys("xy", HOSTILE[0])
    spreads = {HOSTILE[0]: charts.Spread.of(np.arange(50)), "same": charts.Spread.of(np.ones(3))}
    file = write_page(
        tmp_path,
        charts.lines(series, title=HOSTILE[2], guide=([0, 4], [0, 1]), **words),
        charts.lines({"one point": ([1.7e9], [0])}, x_unit="date"),
        charts.scatter(series, note=HOSTILE[0], **words),
        charts.bars(zip(HOSTILE, values, strict=True), form="{:.1%}"),
        charts.columns(HOSTILE, dict.fromkeys(HOSTILE, values), level=1, **words),
        charts.histogram(range(6), dict.fromkeys(HOSTILE, values), **words),
        charts.violins(spreads, **words),
        charts.heat_map([values] * 5, HOSTILE),
        charts.heat_map([values] * 5, HOSTILE, HOSTILE),
        render_table({HOSTILE[0]: HOSTILE, "value": values}),
    )
    page = open_page(file)
    assert len(page.charts) == 9
    assert page.charts[0] == HOSTILE[2]
    assert all(name in page.text for name in HOSTILE)


@pytest.mark.parametrize(
    ("figure", "fault"),
    [
        ('<img src="absent.png">', "request"),
        ('<svg><path d="Mnan"/></svg>', "console"),
        (charts.lines({"empty": ([], [])}), "not drawn"),
    ],
    ids=["request", "console", "not drawn"],
)
def test_the_browser_check_notices_a_broken_page(tmp_path, open_page, figure, fault):
    with pytest.raises(AssertionError, match=fault):
        open_page(write_page(tmp_path, figure))


@pytest.mark.parametrize("ends", [(0, 1), (0.7631, 0.7634), (-25229, 365243), (0, 1.2e8), (5, 5)])
def test_each_tick_says_the_value_at_which_it_stands(ends):
    ticks = Axis.fit([ends]).ticks
    assert 2 <= len(ticks) <= 7
    for value, text in ticks:
        digits, suffix = re.fullmatch(r"([-\d.]+)(\D*)", text.replace(",", "")).groups()
        assert float(digits) * {"": 1, "k": 1e3, "M": 1e6}[suffix] == pytest.approx(value)
