import json

import pytest

from toy import ROOT

NOTEBOOK = json.loads((ROOT / "examples/first_competition.ipynb").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_notebook_runs_and_its_feature_helps_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in NOTEBOOK["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["gain"].table["low"][0] > 0
    assert len(names["predicted"].submission) == len(names["new_rows"])
    assert "debt_to_income" in set(names["points"]["feature"])
