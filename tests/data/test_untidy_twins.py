"""However the files were saved, a run predicts exactly what it does from their clean twins."""

import gzip
import zipfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import toy


def clean_frames():
    random = np.random.default_rng(1)
    frame = toy.table(260).with_columns(
        id=pl.col("id").cast(pl.String).str.zfill(5),
        z=pl.when(pl.col("id") % 9 > 0).then("z"),
        loan_amount=random.integers(500, 90_000, 260),
        rate=random.integers(20, 300, 260) / 10,
        opened=pl.Series([date(1997, 2, 28) + timedelta(37 * day) for day in range(260)]),
        # Whole numbers, until one fraction near the end of each file.
        late=pl.when(pl.col("id").is_in([228, 258])).then(1.5).otherwise(pl.col("id") % 4),
    )
    test = frame.tail(30).drop("target")
    sample = test.reverse().select("id", target=0.5)
    return {"train": frame.head(230), "test": test, "sample": sample}


def text(edit=lambda text: text, encoding="utf-8", suffix=".csv", **options):
    def save(frame, stem):
        stem.with_suffix(suffix).write_bytes(edit(frame.write_csv(**options)).encode(encoding))

    return save


def respelt(**spellings):
    def save(frame, stem):
        columns = {
            name: pl.Series([None if value is None else spell(value) for value in frame[name]])
            for name, spell in spellings.items()
            if name in frame
        }
        text()(frame.with_columns(**columns), stem)

    return save


def reshaped(change):
    return lambda frame, stem: text()(change(frame), stem)


def zipped(frame, stem):
    with zipfile.ZipFile(stem.with_suffix(".csv.zip"), "w") as archive:
        archive.writestr(f"{stem.name}.csv", frame.write_csv())


def second_header(csv):
    names = csv.partition("\n")[0].split(",")
    return ",".join(f"X{place}" for place in range(len(names))) + "\n" + csv


FORMS = {
    "tabs": text(separator="\t", suffix=".tsv"),
    "spaces": text(separator=" "),
    "gzip": lambda frame, stem: stem.with_suffix(".csv.gz").write_bytes(
        gzip.compress(frame.write_csv().encode())
    ),
    "zip": zipped,
    "parquet": lambda frame, stem: frame.write_parquet(stem.with_suffix(".parquet")),
    "excel": lambda frame, stem: frame.write_excel(stem.with_suffix(".xlsx")),
    "decimal commas": text(separator=";", decimal_comma=True),
    "bom and crlf": text(encoding="utf-8-sig", line_terminator="\r\n"),
    "title and blank rows": text(lambda csv: "Loan book\n\n" + csv.replace("\n0", "\n\n0") + "\n"),
    "second header": text(second_header),
    "names": reshaped(lambda frame: frame.rename(lambda c: f" {c.upper().replace('_', ' ')} ")),
    "column order": reshaped(lambda frame: frame.select(reversed(frame.columns))),
    "row numbers": reshaped(lambda frame: frame.with_row_index("")),
    "NA": text(null_value="NA"),
    "null": text(null_value="null"),
    "dash": text(null_value="-"),
    "money": respelt(loan_amount=" ${:,.2f} ".format, rate="{} %".format, city=" {} ".format),
    "28-Feb-97": respelt(opened="{:%d-%b-%y}".format),
    "02/28/1997": respelt(opened="{:%m/%d/%Y}".format),
    "whole numbers": respelt(late="{:g}".format),
}


@pytest.fixture(scope="module")
def submission(tmp_path_factory):
    """The submission's lines when some files are saved in a form of their own."""
    frames = clean_frames()
    output = tmp_path_factory.mktemp("输出")

    def submission(forms, **keys):
        data = tmp_path_factory.mktemp("数据 (1)")
        for role, frame in frames.items():
            forms.get(role, text())(frame, data / role)
        result = toy.run(output, "cv.folds=2", data_dir=data, threads=1, **keys)
        rows = result.submission.rename(str.lower).select("id", "target").rows()
        return rows, result.oof["stack"].to_list()

    return submission


@pytest.fixture(scope="module")
def clean(submission):
    return submission({})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_all_files_in_one_form(submission, clean, form):
    assert submission(dict.fromkeys(("train", "test", "sample"), FORMS[form])) == clean


@pytest.mark.parametrize("place", range(len(FORMS)), ids=list(FORMS))
@pytest.mark.slow
def test_each_file_in_a_form_that_the_others_do_not_share(submission, clean, place):
    """Over all places, each form is taken by each of the three files."""
    forms = list(FORMS.values()) * 2
    chosen = {"train": forms[place], "test": forms[place + 7], "sample": forms[place + 13]}
    assert submission(chosen) == clean


def test_chinese_text_in_another_encoding(submission):
    def chinese(csv):
        return csv.replace("city", "城市").replace("Lyon", "北京")

    utf8, gbk = ({r: text(chinese, e) for r in ("train", "test")} for e in ("utf-8", "gb18030"))
    assert submission(gbk, encoding="gb18030") == submission(utf8)
