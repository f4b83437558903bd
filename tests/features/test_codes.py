"""Splitting compound codes and ids."""

import numpy as np
import polars as pl
import pytest

import toy
from foldstack.blocks import codes
from foldstack.core.labels import Labels
from foldstack.features.id_parts import find_id_parts
from matrices import TASKS

ROWS = 600
RANDOM = np.random.default_rng(0)
LETTER, SIDE = RANDOM.choice(list("ABCDE"), ROWS), RANDOM.choice(list("PS"), ROWS)
NUMBER, SMALL, Y = (RANDOM.integers(high, size=ROWS) for high in (300, 5, 2))
ROW, SHUFFLED = np.arange(ROWS), RANDOM.permutation(ROWS)


def spell(form, *parts):
    return pl.Series("code", [form.format(*row) for row in zip(*parts, strict=True)])


@pytest.mark.parametrize(
    ("form", "parts"),
    [
        ("{}/{}/{}", (LETTER, NUMBER, SIDE)),
        ("{}{:03}", (LETTER, NUMBER)),
        ("{} / {}", (NUMBER / 4, -SMALL)),
        ("{}.{}.{}", (SMALL, NUMBER, Y)),
        ("{}, {}", (LETTER, np.char.add(SIDE, SMALL.astype(str)))),
    ],
)
def test_a_code_is_split_into_the_parts_that_it_was_made_of(form, parts):
    values = spell(form, *parts)
    split = codes.parts(values.to_frame(), {"code": codes.find_code(values)})
    assert split.to_dict(as_series=False) == {
        f"code_part_{index + 1}": part.tolist() for index, part in enumerate(parts)
    }


def test_parts_that_a_new_code_lacks_are_missing():
    code = codes.find_code(spell("{}/{}/{}", LETTER, NUMBER, SIDE))
    new = pl.DataFrame({"code": [None, "Z", "A/x/P", "A//P/1", "B/inf/S"]})
    assert codes.parts(new, {"code": code}).rows() == [
        (None, None, None), ("Z", None, None), ("A", None, "P"), ("A", None, "P"), ("B", None, "S"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "values",
    [
        spell("{}/{}", LETTER, SIDE),
        spell("shop {}", NUMBER),
        spell("{}{} {}", LETTER, SIDE, LETTER[::-1]),
        spell("{:x}", RANDOM.integers(2**60, size=ROWS)),
        spell("{} kg", NUMBER / 4),
        spell("${:,}", NUMBER * 1234),
        spell("{}.", np.char.add(LETTER, NUMBER.astype(str))).str.replace_all(r"\d", "x"),
    ],
)
def test_few_levels_words_hashes_and_single_numbers_are_no_codes(values):
    assert codes.find_code(values) is None


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (spell("{:04}_{:02}", ROW, SMALL), ["skip", "number"]),
        (spell("{}-{}", LETTER, ROW), ["text", "skip"]),
        (spell("{}_{}", SHUFFLED // 60, SHUFFLED), None),
        (spell("{}-{}", np.sort(LETTER), SHUFFLED), None),
        (spell("{}_{}", SHUFFLED, ROW // 60), None),
        (spell("{}_{}", SHUFFLED, 5 * Y + SMALL), None),
        (spell("row_{}", ROW), None),
    ],
)
def test_an_ids_part_is_kept_unless_it_tells_the_order_or_the_label(ids, expected):
    code = find_id_parts(ids, ids, Labels(TASKS["binary"], Y))
    assert (code and code["parts"]) == expected


def test_an_ids_part_is_left_out_if_the_test_rows_have_other_levels():
    ids, labels = spell("{}-{}", LETTER, ROW), Labels(TASKS["binary"], Y)
    assert find_id_parts(ids, ids.str.replace("^", "X"), labels) is None


def test_a_run_learns_from_the_parts_and_predicts_with_them(tmp_path):
    rows = {"id": spell("{:04}_{}", ROW, SMALL), "cabin": spell("{}/{}/{}/x", LETTER, NUMBER, SIDE)}
    target = ((SIDE == "P") * 3 + SMALL > 3).astype(int)
    toy.write(tmp_path / "data", pl.DataFrame(rows | {"target": target}))
    run = toy.run(tmp_path, "cv.folds=2", metric="auc", run="first")
    assert run.score > 0.99
    later = toy.run(tmp_path, step="predict", run="first", test=tmp_path / "data/test.csv")
    assert later.submission.equals(run.submission)
    assert toy.run(tmp_path, "cv.folds=2", metric="auc", exclude="code_parts").score < 0.93
