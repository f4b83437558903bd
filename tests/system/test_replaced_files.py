"""A raw file that is replaced, between runs or during one."""

import os
import shutil
import zipfile

import polars as pl
import pytest

import foldstack
from foldstack import UserError
from foldstack.cache import store
from foldstack.cache.store import Store
from foldstack.data.tables import reading
from foldstack.system import checksums

slow = pytest.mark.slow


def overwrite(file, content):
    """In place, and as `cp -p` would leave it: with the same size and mtime."""
    before = file.stat()
    assert len(content) == before.st_size
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def altered(content):
    """Other values of the same length in the second column; or, in a sample, another order."""
    header, *rows = content.splitlines()
    if header == b"id,target":
        return b"\n".join([header, *rows[::-1], b""])
    cells = [row.split(b",") for row in rows]
    pairs = zip(cells, cells[::-1], strict=True)
    return b"\n".join([header, *(b",".join([a[0], b[1], *a[2:]]) for a, b in pairs), b""])


@slow
@pytest.mark.parametrize("name", ["train", "test", "sample_submission", "orders"])
def test_a_replaced_file_gives_what_it_gives_with_no_cache(shop, undisturbed, tmp_path, name):
    file = shop.data / f"{name}.csv"
    overwrite(file, altered(file.read_bytes()))
    assert shop.product() == shop.product(output_dir=tmp_path / "new") != undisturbed()


@slow
def test_a_replaced_member_of_a_zip_is_read_again(shop, tmp_path):
    def packed():
        with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
            for file in sorted(shop.data.iterdir()):
                archive.write(file, file.name)
        return tmp_path / "packed.zip"

    archive = packed().rename(tmp_path / "data.zip")
    before, file = shop.product(data_dir=archive), shop.data / "orders.csv"
    overwrite(file, altered(file.read_bytes()))
    overwrite(archive, packed().read_bytes())
    assert shop.product(data_dir=archive) == shop.product() != before


@slow
def test_a_replaced_dictionary_is_read_again(shop):
    with (shop.folder / "shop.yaml").open("a") as file:
        file.write("dictionary: {file: about.csv, column: name, description: text}")
    (about := shop.data / "about.csv").write_bytes(b"name,text\nx,Old words\n")
    assert b"Old words" in shop.product("eda")
    overwrite(about, b"name,text\nx,New words\n")
    assert b"New words" in shop.product("eda")


@slow
def test_replaced_logs_are_read_again(tmp_path):
    def events():
        keys = {"data_dir": data, "output_dir": tmp_path, "threads": 1}
        return foldstack.run("car_rental", step="features", **keys)

    demo = {"dir": tmp_path / "data", "scale": 0.01}
    data = foldstack.run("car_rental", step="demo_data", demo=demo).folder
    events()
    overwrite(data / "events.csv", (data / "events.csv").read_bytes().replace(b"time", b"tame", 1))
    with pytest.raises(UserError, match=r"events\.csv.*time"):
        events()


def test_a_large_files_hash_is_remembered_until_it_is_replaced(tmp_path, monkeypatch):
    file, other = tmp_path / "a.csv", tmp_path / "b.csv"
    file.write_bytes(content := bytes(store.HASH_REMEMBERED_FROM_BYTES))
    before = Store(tmp_path).hash_file(file)
    with monkeypatch.context() as patch:
        patch.delattr(store, "hash_in_pieces")
        assert Store(tmp_path).hash_file(file) == before
    shutil.copy2(file, other)
    overwrite(other, b"1" + content[1:])
    other.replace(file)
    assert Store(tmp_path).hash_file(file) == store.hash_in_pieces(file) != before


def test_a_files_hash_covers_every_byte_of_every_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "CHUNK_BYTES", 4)
    file, size = tmp_path / "a.csv", 9 * checksums.CHUNKS_PER_PIECE + 1

    def hash_with_mark(place):
        file.write_bytes(bytes(at == place for at in range(size)))
        return checksums.hash_in_pieces(file)

    assert len(set(map(hash_with_mark, range(size + 1)))) == size + 1


@pytest.mark.parametrize(
    ("module", "function"),
    [(store, "hash_in_pieces"), (reading, "read_header"), (reading, "read_table")],
)
def test_a_file_replaced_as_it_is_read_leaves_nothing_under_the_old_files_key(
    cold, monkeypatch, module, function
):
    file, real = cold.data / "train.csv", getattr(module, function)
    content = file.read_bytes()

    def replacing(*arguments):
        pl.read_csv(content).head(200).rename({"noise": "other"}).write_csv(file)
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(module, function, replacing)
        with pytest.raises(UserError, match=r"train\.csv changed while"):
            cold.run()
    assert not cold.files("features/shop/tables/*/*")
    assert all(b"other" not in text for text, _ in cold.files("features/**/*.json").values())
