from datetime import datetime

import polars as pl
import pytest

from foldstack.data.tables.dates import parse_iso_dates


@pytest.mark.parametrize("joint", "T ")
@pytest.mark.parametrize("endings", [[".5", "", ".000001"], ["", ".123456789"], [".250", ".999"]])
def test_fractions_of_a_second_are_read_as_python_reads_them(joint, endings):
    cells = [f"2020-02-29{joint}23:59:59{ending}" for ending in endings]
    parsed = parse_iso_dates(pl.Series([None, *cells]))
    assert parsed.to_list() == [None, *map(datetime.fromisoformat, cells)]


@pytest.mark.parametrize("other", ["2020-02-29 23:59:59.5+08:00", "2020-02-29 23:59:59Z", "2020"])
def test_a_zone_or_another_form_is_left_to_the_full_parser(other):
    assert parse_iso_dates(pl.Series(["2020-02-29 23:59:59.5", other])) is None
