"""Generated data is labelled wherever it goes, and never stands in for a mistake."""

import json
import shutil
from pathlib import Path

import pytest

import toy

USUAL = ("competition=shop.yaml", "model=linear", "threads=1")


@pytest.fixture(autouse=True)
def shop(tmp_path):
    (tmp_path / "shop.yaml").write_text(
        "train: train.csv\ntest: test.csv\nstand_in: {_target_: made_up.write, scale: 0.2}"
    )
    (tmp_path / "made_up.py").write_text(
        "import toy\ndef write(folder, scale): toy.write(folder, toy.table(int(1000 * scale)))"
    )


def test_with_no_data_the_run_is_labelled_and_can_be_repeated_but_not_submitted(cli):
    status, output, _ = cli(*USUAL, "run=a", "demo.scale=0.3")
    run = Path("submissions/shop_demo/a")
    assert status == 0
    assert "Put the real files in data/shop" in output.splitlines()[-1]
    assert json.loads((run / "scores.json").read_text())["demo"]
    assert "generated" in (run / "report.html").read_text().lower()
    assert "generated data" in cli(*USUAL, "step=submit")[2]
    for again in ([run / "config.yaml"], [*USUAL, "step=predict"]):
        cli(*USUAL, "step=clean")
        assert "Generated" in cli(*again)[1]
    assert len({file.read_bytes() for file in run.parent.glob("*/submission.csv")}) == 1


@pytest.mark.parametrize("data_dir", ["made/files", "made", "made.zip"])
def test_generated_files_are_labelled_when_given_as_data_dir(cli, data_dir):
    assert cli(*USUAL, "step=demo_data", "demo.dir=made/files")[0] == 0
    shutil.make_archive("made", "zip", "made")
    assert "Generated" in cli("competition=custom", f"data_dir={data_dir}", *USUAL[1:])[1]
    assert [path.name for path in Path("submissions").iterdir()] == ["custom_demo"]


def test_a_real_runs_predictions_for_generated_rows_are_labelled(cli, tmp_path):
    toy.write(tmp_path / "data/shop")
    cli(*USUAL, "step=demo_data", "demo.dir=made")
    assert "Generated" not in cli(*USUAL)[1]
    assert "Generated" in cli(*USUAL, "step=predict", "test=made/test.csv")[1]


def test_a_default_folder_that_lacks_a_file_is_an_error_and_is_not_written_to(cli, tmp_path):
    data = toy.write(tmp_path / "data/shop", test_rows=0)
    assert "lacks test.csv" in cli(*USUAL)[2]
    assert "already holds files" in cli(*USUAL, "step=demo_data", f"demo.dir={data}")[2]
    assert [file.name for file in data.iterdir()] == ["train.csv"]
