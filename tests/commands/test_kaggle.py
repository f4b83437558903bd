"""Against a fake of the official client. Nothing here reaches the service."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import toy
from foldstack.commands import submit

USUAL = ("competition=custom", "competition.kaggle=a-contest", "model=linear", "threads=1")
MODULES = ("kaggle", "kaggle.api", "kaggle.api.kaggle_api_extended")


class FakeApi:
    def __init__(self):
        self.sent = []
        self.fault = None
        self.status, self.score = "COMPLETE", "0.81"

    def authenticate(self):
        if self.fault == "credentials":
            sys.exit(1)

    def competition_download_files(self, competition, path, quiet):
        assert competition == "a-contest"
        with tempfile.TemporaryDirectory() as files:
            shutil.make_archive(str(Path(path, competition)), "zip", toy.write(Path(files)))
        if self.fault == "connection":
            raise ConnectionError("reset")

    def competition_submit(self, file_name, message, competition):
        if self.fault == "upload":
            return SimpleNamespace(ref=0, message="Could not submit to competition")
        self.sent.append((Path(file_name).read_bytes(), message, competition))
        return SimpleNamespace(ref=7, message="Received")

    def competition_submissions(self, competition, page_number):
        """The first page has a teammate's later submission."""
        if self.fault == "listing":
            raise ConnectionError("reset")
        ref, score = {1: (8, "0.1"), 2: (7, self.score)}[page_number]
        status, error = SimpleNamespace(name=self.status), "Evaluation Exception: 3 rows"
        return [
            SimpleNamespace(ref=ref, status=status, public_score=score, error_description=error)
        ]


@pytest.fixture(autouse=True)
def api(monkeypatch):
    fake = FakeApi()
    monkeypatch.setattr(submit, "WAIT_SECONDS", (0,))
    for name in MODULES:
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(KaggleApi=lambda: fake))
    return fake


def test_download_train_and_submit_sends_the_runs_file_once_and_only_when_asked(cli, api):
    for words in (["step=download"], ["run=a"], ["run=b", "exclude=x"], ["step=leaderboard"]):
        assert cli(*USUAL, *words)[0] == 0
    assert not api.sent
    assert {file.name for file in Path("data/custom").iterdir()} == {"train.csv", "test.csv"}
    message = "第 1 次, $(date) ${x}"
    assert cli("competition=custom", "step=submit", "run=a", f"message={message}")[0] == 0
    file = Path("submissions/custom/a/submission.csv")
    assert api.sent == [(file.read_bytes(), message, "a-contest")]
    assert "already holds files" in cli(*USUAL, "step=download")[2]


@pytest.mark.parametrize(
    ("fault", "message"), [("upload", "Could not submit"), ("credentials", "no credentials")]
)
def test_a_failed_submission_is_a_failure(cli, api, tmp_path, fault, message):
    toy.write(tmp_path / "data/custom")
    cli(*USUAL)
    api.fault = fault
    status, output, errors = cli(*USUAL, "step=submit")
    assert (status, output) == (2, "")
    assert message in errors


def test_a_public_score_is_fetched_then_or_later_and_a_failure_loses_none(cli, api, tmp_path):
    def recorded():
        return json.loads(Path("submissions/custom/a/public_score.json").read_bytes())["score"]

    toy.write(tmp_path / "data/custom")
    cli(*USUAL, "run=a")
    assert "public 0.81000" in cli(*USUAL, "step=submit")[1]
    api.status, api.score = "PENDING", ""
    for api.fault in (None, "listing"):
        status, output, _ = cli(*USUAL, "step=submit")
        assert (status, recorded()) == (0, 0.81)
        assert "step=record later" in output
    api.fault, api.status, api.score = None, "COMPLETE", "0.82"
    assert (cli("competition=custom", "step=record")[0], recorded()) == (0, 0.82)
    api.status = "ERROR"
    status, _, errors = cli(*USUAL, "step=submit")
    assert (status, recorded()) == (2, 0.82)
    assert "3 rows" in errors


def test_a_broken_download_leaves_no_files(cli, api):
    api.fault = "connection"
    assert cli(*USUAL, "step=download")[0] == 2
    assert not list(Path("data").iterdir())


def test_a_missing_client_or_name_says_what_to_do(cli, monkeypatch):
    assert "Set competition.kaggle" in cli("competition=custom", "step=download")[2]
    monkeypatch.setitem(sys.modules, MODULES[-1], None)
    status, _, errors = cli(*USUAL, "step=download")
    assert status == 2
    assert "pip install kaggle" in errors
