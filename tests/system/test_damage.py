"""Files that were cut short: the cache is built again, and what is not cache is named."""

import os
import shutil

import pytest

from foldstack import UserError

slow = pytest.mark.slow


def cut(file, share=0.5):
    os.truncate(file, int(file.stat().st_size * share))


def cached(shop, pattern="*"):
    files = shop.files(f"features/**/{pattern}") | shop.files(f"models/**/{pattern}")
    return [file for file in files if file.parent.name != "studies"]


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


def test_generated_files_that_were_cut_short_are_generated_again(shop, undisturbed):
    cut(shop.run("demo_data").folder / "train.csv")
    assert shop.product("demo_data") == undisturbed("demo_data")


@slow
def test_a_cut_study_is_named_and_an_emptied_one_is_run_again(shop, undisturbed):
    shop.run("sweep")
    (file,) = shop.out.glob("models/shop/studies/*.db")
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
