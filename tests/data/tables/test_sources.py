import gzip
import io
import zipfile

import pytest

from foldstack.cache.store import Store
from foldstack.data.files import RawFile
from foldstack.data.tables import sources
from foldstack.data.tables.names import normalise_name
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import read_table
from foldstack.data.tables.sources import Source, find_sources
from foldstack.errors import UserError


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def test_tables_are_found_in_sub_folders_and_clutter_is_not(tmp_path):
    tables = ["a/b/deep.parquet", "a/book.xlsx", "test.csv.gz", "训练.CSV"]
    clutter = [
        ".hidden.csv",
        "~$book.xlsx",
        "__MACOSX/x.csv",
        "a/b/c/far.csv",
        "notes.md",
        "x.tar.gz",
    ]
    for name in tables + clutter:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(zipped({"part.csv": ""}))
    assert find_sources(tmp_path) == [Source(tmp_path / name) for name in tables]


def test_a_download_with_nested_zips_is_read_without_writing_anything(tmp_path):
    path = tmp_path / "download.zip"
    inner = zipped({"train.csv": "x\n1\n", "__MACOSX/._train.csv": "\0"})
    path.write_bytes(zipped({"train.csv.zip": inner, "data/test.csv": "x\n2\n", "rules.pdf": ""}))
    listed = find_sources(path)
    assert find_sources(tmp_path) == listed
    values = {source.name: read_table(source, ReadOptions())[0].item() for source in listed}
    assert values == {"train.csv": 1, "test.csv": 2}
    assert list(tmp_path.iterdir()) == [path]


def test_a_zip_of_several_tables_is_not_one_table(load):
    with pytest.raises(UserError, match=r"the zip holds a.csv, b.csv"):
        load(zipped({"a.csv": "x\n1\n", "b.csv": "x\n2\n"}))


def test_missing_and_damaged_files_are_named(tmp_path):
    with pytest.raises(UserError, match=r"absent does not exist. Set data_dir"):
        find_sources(tmp_path / "absent")
    with pytest.raises(UserError, match=r"absent.csv cannot be read"):
        read_table(Source(tmp_path / "absent.csv"), ReadOptions())
    (tmp_path / "half.zip").write_bytes(zipped({"a.csv": "x\n1\n"})[:40])
    with pytest.raises(UserError, match=r"half.zip is damaged"):
        find_sources(tmp_path)


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"train.csv": data})])
def test_an_archive_that_swells_beyond_the_limit_is_refused(load, monkeypatch, pack):
    monkeypatch.setattr(sources, "ALWAYS_UNPACKED", 1000)
    assert load(pack(b"x\n" + b"0\n" * 400))[0].height == 400
    with pytest.raises(UserError, match=r"train.csv holds more than its limit"):
        load(pack(b"x\n" + b"0\n" * 10**6))


def test_a_file_beyond_the_size_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 10)
    with pytest.raises(UserError, match=r"more than its limit.*Save a part"):
        load("x\n" + "0\n" * 5)


def test_archives_may_not_nest_without_end(load):
    content = b"x\n1\n"
    for _ in range(3):
        content = gzip.compress(content)
    assert load(content)[0].item() == 1
    with pytest.raises(UserError, match="packed more than 3 deep"):
        load(gzip.compress(content))


def test_a_download_that_nests_too_deep_says_so(tmp_path):
    content = zipped({"train.csv": "x\n1\n"})
    for _ in range(3):
        content = zipped({"inner.zip": content})
    (tmp_path / "download.zip").write_bytes(content)
    with pytest.raises(UserError, match="packed more than 3 deep"):
        read_table(*find_sources(tmp_path), ReadOptions())


def test_a_file_beyond_the_size_limit_is_refused_before_it_is_hashed(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 10)
    (tmp_path / "train.csv").write_text("x\n" + "0\n" * 5)
    raw = RawFile("train.csv", Source(tmp_path / "train.csv"), ReadOptions(), Store(tmp_path))
    with pytest.raises(UserError, match="more than its limit"):
        _ = raw.key


def test_names_match_across_case_spaces_and_underscores_only():
    spellings = ["\ufeffSK_ID_CURR", " sk id  curr ", "skIdCurr"]
    assert len(set(map(normalise_name, spellings))) == 1
    assert normalise_name("v_1_1") != normalise_name("v_11")
