import json
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as stn

from foldstack.cache.store import Entry, Store, digest
from foldstack.cache.values import TAG, UnstorableValue, from_json, round_trip, to_json

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
keys = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
    | st.just(TAG) | st.binary() | st.dates() | st.datetimes() | st.times() | st.timedeltas()
)  # fmt: skip
arrays = stn.arrays(stn.scalar_dtypes(), stn.array_shapes(min_dims=0, min_side=0))
values = st.recursive(
    keys | st.floats() | arrays | stn.scalar_dtypes().flatmap(stn.from_dtype) | st.sets(keys),
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys | st.tuples(keys), inner)
    ),
    max_leaves=8,
)
FRAME = pl.DataFrame(
    {
        "": [1.5, None],
        "^.*$": pl.Series(["b", "a"], dtype=pl.Enum(["b", "a", "unused"])),
        "category": pl.Series(["b", None], dtype=pl.Categorical),
        "nothing": [None, None],
        "lists": [[1], []],
        "pairs": pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2)),
        "struct": [{"a": 1}, None],
        "when": pl.Series([datetime(2020, 1, 1), None]).dt.replace_time_zone("Asia/Tokyo"),
        "others": pl.Series([{"t": time(1), "d": timedelta(1), "m": Decimal("1.10")}] * 2),
    }
)
EXAMPLES = [
    FRAME,
    FRAME.clear(),
    pl.DataFrame(),
    FRAME[""],
    {1: FRAME["lists"], "1": np.arange(10**4), False: b"1" * 10**4},
    {np.int64(1): np.float32(0.1), np.str_(""): np.bytes_(b"a"), frozenset({1}): np.float64(1)},
    [datetime(2020, 11, 1, 1, fold=1, tzinfo=ZoneInfo("America/New_York")), datetime.now(UTC)],
    np.zeros(2, dtype=[("a", "<i4"), ("b", "<U2", (2,))]),
    np.zeros(2, dtype=[("a", "<i4"), ("b", ">f8")])[0],
    [np.ones((2**9, 2**9)).T, np.ones(2**17 - 1), np.ones(2**17), np.ones((4, 6)).T[::2]],
]


def describe(value):
    """Spell out all that can be told about a value."""
    if isinstance(value, dict):
        return dict, [(describe(key), describe(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, pl.DataFrame):
        return value.schema, value.rows()
    if isinstance(value, pl.Series):
        return value.name, value.dtype, value.to_list()
    return type(value), repr(value)


def check_every_way_back(value, folder):
    Store(folder).entry("things").write({"value": value})
    Store(folder).entry("things").save_to(folder / "saved")
    text = json.dumps(to_json(value), allow_nan=False)
    for read in (
        Entry(folder / "saved", "")["value"],
        round_trip(value),
        from_json(json.loads(text)),
    ):
        assert describe(read) == describe(value)


@quick
@given(values)
def test_any_nested_value_comes_back_equal_in_value_and_type(tmp_path_factory, value):
    check_every_way_back(value, tmp_path_factory.mktemp("store"))


@pytest.mark.parametrize("value", EXAMPLES)
def test_frames_zones_and_records_come_back_exactly(tmp_path, value):
    check_every_way_back(value, tmp_path)


def test_a_round_trip_has_the_stored_arrays_flags_and_shares_no_memory(tmp_path):
    written = EXAMPLES[-1]
    stored = Store(tmp_path).entry("things", build=lambda: {"arrays": written})["arrays"]
    for before, read, copied in zip(written, stored, round_trip(written), strict=True):
        assert (copied.flags.writeable, copied.strides) == (read.flags.writeable, read.strides)
        assert not np.shares_memory(before, copied)
    array = np.arange(3.0)
    series = round_trip(pl.Series(array))
    array[0] = 9
    assert series.to_list() == [0, 1, 2]


@pytest.mark.parametrize(
    ("value", "found"),
    [
        (defaultdict(int), "collections.defaultdict"),
        (np.array([None]), "numpy.ndarray of object"),
        (np.ma.array([1]), "MaskedArray"),
        (pl.Series([object()]), "Series of Object"),
        (len, "builtin_function"),
    ],
)
def test_anything_else_is_refused_by_its_place_and_type(tmp_path, value, found):
    for store in (round_trip, to_json, Store(tmp_path).entry("things").write):
        with pytest.raises(UnstorableValue, match=rf"\['state'\]\[3\]\[0\] .*{found}"):
            store({"state": {3: (value,)}})


def test_a_list_that_holds_itself_is_refused():
    circle = []
    circle.append(circle)
    with pytest.raises(UnstorableValue, match="holds itself"):
        round_trip(circle)


def test_any_text_names_an_artifact(tmp_path):
    names = [
        "manifest.json",
        "../up",
        "a/b",
        "",
        ".",
        "a",
        "A",
        "a.npy",
        "0",
        "nul",
        "x" * 300,
        TAG,
    ]
    written = {name: name.encode() for name in names} | {"a": np.arange(3)}
    entry = Store(tmp_path).entry("things", build=lambda: written)
    assert describe(dict(entry)) == describe(written)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert {file.parent for file in files} == {entry.path}
    assert len({file.name.lower() for file in files}) == len(names) + 1


def test_ordinary_json_stands_for_itself():
    plain = {"b": [1, 2.5, None, {"1": True}], "a": "text"}
    assert json.dumps(to_json(plain)) == json.dumps(plain)
    assert from_json(plain) == plain


def test_keys_tell_apart_all_that_differs():
    long = np.zeros(5000)
    different = [
        {1: 0}, {"1": 0}, {True: 0}, {1.0: 0}, {0: 0, "C": 0}, {"C": 0, 0: 0},
        {"a": 0, "b": 0}, {"b": 0, "a": 0}, [[1]], [(1,)], [{1}], [long], [np.eye(1, 5000, 99)[0]],
        date(2020, 1, 1), "2020-01-01", Path("a"), "a", b"a", "b'a'", np.int64(1), "1", 1,
        to_json((1,)), FRAME, FRAME.reverse(),
    ]  # fmt: skip
    assert len({digest(value) for value in different}) == len(different)
    assert digest({0, 8}) == digest({8, 0})
    with pytest.raises(UnstorableValue):
        digest(object())
