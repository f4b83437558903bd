"""Files that were cut or changed: the cache is built again, and what is not cache is named."""

import os
import shutil
from random import Random

import pytest

from foldstack import UserError
from foldstack.cache.store import Entry

slow = pytest.mark.slow
OTHER_JOBS = ["booster", "predict", "scorecard", "eda", "sweep"]
# These hold timings, or the run's name.
TIMED = (".json", ".html")


def cut(file, share=0.5):
    os.truncate(file, int(file.stat().st_size * share))


def cached(shop, pattern="*"):
    return sorted(shop.files(f"features/**/{pattern}") | shop.files(f"models/**/{pattern}"))


def flip(file, random):
    content = bytearray(file.read_bytes())
    content[random.randrange(len(content))] ^= random.randrange(1, 256)
    file.write_bytes(content)


@pytest.mark.parametrize(
    "pattern", ["*.npy", *(pytest.param(p, marks=slow) for p in ("*.parquet", "*.json"))]
)
def test_damage_to_the_cache_is_mended_and_reaches_no_run(shop, undisturbed, pattern):
    runs, files = shop.files("submissions/**/*"), cached(shop, pattern)
    for file in files:
        cut(file)
    assert files
    assert shop.files("submissions/**/*") == runs
    assert shop.product() == undisturbed()


@pytest.mark.parametrize("job", ["job", *(pytest.param(job, marks=slow) for job in OTHER_JOBS)])
def test_a_changed_byte_in_every_cached_file_changes_nothing(shop, undisturbed, job):
    shop.run(job)
    random = Random(0)
    for file in cached(shop):
        if file.name != "manifest.json":
            flip(file, random)
    if job == "sweep":
        shutil.rmtree(shop.out / "submissions")
    assert shop.product(job) == undisturbed(job)


@slow
def test_a_changed_byte_in_any_one_cached_file_changes_nothing(cold):
    def run():
        folder = cold.run("booster").folder
        files = {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}
        shutil.rmtree(folder)
        return {name: content for name, content in files.items() if name.suffix not in TIMED}

    expected, random = run(), Random(0)
    whole = shutil.copytree(cold.out, cold.folder / "whole")
    for file in cached(cold):
        shutil.rmtree(cold.out)
        shutil.copytree(whole, cold.out)
        flip(file, random)
        assert run() == expected, file


@slow
def test_a_changed_byte_in_any_fitted_file_is_named_or_unused(cold):
    run = cold.run("booster", run="second").folder
    expected, random, named = cold.product("predict", run="second"), Random(0), set()
    for file in sorted(run.glob("fitted/*/*")):
        for kind in ("features", "models"):
            shutil.rmtree(cold.out / kind, ignore_errors=True)
        before = file.read_bytes()
        flip(file, random)
        assert not Entry(file.parent, "").is_whole()
        try:
            assert cold.product("predict", run="second") == expected, file
        except UserError as error:
            assert f"{file.parent} is missing or damaged. Restore it" in str(error)
            named.add(file.name)
        assert file.read_bytes() != before
        file.write_bytes(before)
    assert {"model.txt", "manifest.json"} <= named


def test_a_cache_that_stays_damaged_gives_one_message(cold, monkeypatch):
    take = Entry.take

    def taking(entry, staged, manifest):
        take(entry, staged, manifest)
        if entry.path.parent.name == "linear_folds":
            flip(next(entry.path.glob("*.npy")), Random(0))

    monkeypatch.setattr(Entry, "take", taking)
    with pytest.raises(UserError, match=r"linear_folds.* although it was just written"):
        cold.run()


@slow
def test_any_one_namespace_can_be_damaged_while_the_others_are_whole(shop):
    expected = shop.product("booster")
    namespaces = {file.parent.parent for file in cached(shop)}
    assert {"fold_tables", "lightgbm_early_stopping", "lightgbm_folds"} < {
        folder.name for folder in namespaces
    }
    for namespace in sorted(namespaces):
        for entry in namespace.iterdir():
            cut(max(entry.iterdir(), key=lambda file: file.stat().st_size))
        assert shop.product("booster") == expected, namespace.name


@slow
@pytest.mark.parametrize("job", ["predict", "scorecard", "eda", "sweep"])
def test_every_step_mends_an_emptied_cache(shop, undisturbed, job):
    shop.run(job)
    for file in cached(shop):
        cut(file, 0)
    assert shop.product(job) == undisturbed(job)


@pytest.mark.parametrize("damage", [cut, lambda file: flip(file, Random(0))])
def test_generated_files_that_were_damaged_are_generated_again(shop, undisturbed, damage):
    damage(shop.run("demo_data").folder / "train.csv")
    assert shop.product("demo_data") == undisturbed("demo_data")


@slow
def test_a_cut_study_is_named_and_an_emptied_one_is_run_again(shop, undisturbed):
    shop.run("sweep")
    (file,) = shop.out.glob("studies/shop/*.db")
    size = file.stat().st_size
    for length in (size - 1, size - 4096, 100):
        os.truncate(file, length)
        with pytest.raises(UserError, match=r"\.db cannot be opened.*remove it"):
            shop.run("sweep")
    cut(file, 0)
    assert shop.product("sweep") == undisturbed("sweep")


@slow
@pytest.mark.parametrize("pattern", ["*.json", "*.yaml", "fitted/run.json", "fitted/*/*.npy"])
def test_damage_to_a_run_is_named_and_reaches_no_cached_file(shop, pattern):
    first = shop.out / "submissions/shop/first"
    cache = shop.files("[fm]*/**/*")
    for file in first.glob(pattern):
        cut(file, 0)
    assert shop.files("[fm]*/**/*") == cache
    shutil.rmtree(shop.out / "models")
    with pytest.raises(UserError, match=r"first.* damaged\. Restore it"):
        shop.run("predict")


@slow
def test_a_run_predicts_by_its_name_although_another_is_damaged(shop, undisturbed):
    first = shop.out / "submissions/shop/first"
    cut(shutil.copytree(first, first.with_name("copy")) / "scores.json")
    assert shop.product("predict") == undisturbed("predict")


def test_a_runs_cut_oof_file_is_named_when_it_is_stacked(shop):
    cut(shop.out / "submissions/shop/first/oof.parquet")
    with pytest.raises(UserError, match=r"oof\.parquet is damaged"):
        shop.run(step="stack", stack={"runs": ["first"]})
