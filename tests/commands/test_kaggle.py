"""Kaggle's own client against a mock on loopback. Nothing here reaches the service."""

import builtins
import io
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from zipfile import ZipFile

import pytest
from kagglesdk import kaggle_http_client

import toy
from foldstack.commands import submit

USUAL = ("competition=custom", "competition.kaggle=a-contest", "model=linear", "threads=1")
NOTEBOOKS_ONLY = "This competition only accepts Submissions from Notebooks."


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        archive = io.BytesIO()
        with ZipFile(archive, "w") as files:
            files.writestr("train.csv", toy.table()[:300].write_csv())
            files.writestr("test.csv", toy.table()[300:].drop("target").write_csv())
        self.reply(archive.getvalue()[: 99 if self.server.fault == "damage" else None])

    def do_PUT(self):
        self.server.uploaded = self.read()
        self.reply(b"", 400 if self.server.fault == "upload" else 200)

    def do_POST(self):
        mock, call, request = self.server, self.path.rpartition("/")[2], json.loads(self.read())
        if mock.fault == call:
            return  # The connection closes with no reply.
        if mock.fault == "key":
            self.reply({"error": {"code": 401, "message": "Unauthenticated"}}, 401)
        elif call == "DownloadDataFiles":
            self.reply(b"", 302, Location=f"{mock.url}/archive.zip")
        elif call == "StartSubmissionUpload":
            self.reply({"token": "blob", "createUrl": f"{mock.url}/upload"})
        elif call == "CreateSubmission" and mock.fault == "rules":
            self.reply({"error": {"code": 400, "message": NOTEBOOKS_ONLY}}, 400)
        elif call == "CreateSubmission":
            message, slug = request["submissionDescription"], request["competitionName"]
            mock.sent.append((mock.uploaded, message, slug))
            self.reply({"ref": 7, "message": "Received"})
        else:  # The first page has a teammate's later submission.
            ref, score = {1: (8, "0.1"), 2: (7, mock.score)}[request["page"]]
            entry = {"ref": ref, "status": mock.status, "publicScore": score}
            self.reply({"submissions": [entry | {"errorDescription": "It has 3 rows"}]})

    def read(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def reply(self, content, status=200, **headers):
        if isinstance(content, dict):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json"}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def api(monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("KAGGLE_")]:
        monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("KAGGLE_USERNAME", "user")
    monkeypatch.setenv("KAGGLE_KEY", "key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(submit, "WAIT_SECONDS", (0,))
    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.url, mock.sent, mock.fault = f"http://127.0.0.1:{mock.server_port}", [], None
        mock.status, mock.score = "COMPLETE", "0.81"
        monkeypatch.setattr(kaggle_http_client, "get_endpoint", lambda _: mock.url)
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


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
    ("fault", "message"),
    [("upload", "Could not submit"), ("key", "no credentials"), ("rules", NOTEBOOKS_ONLY)],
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
    for api.fault in (None, "ListSubmissions"):
        status, output, _ = cli(*USUAL, "step=submit")
        assert (status, recorded()) == (0, 0.81)
        assert "step=record later" in output
    api.fault, api.status, api.score = None, "COMPLETE", "0.82"
    assert (cli("competition=custom", "step=record")[0], recorded()) == (0, 0.82)
    api.status = "ERROR"
    status, _, errors = cli(*USUAL, "step=submit")
    assert (status, recorded()) == (2, 0.82)
    assert "3 rows" in errors


@pytest.mark.parametrize(
    ("fault", "message"), [("DownloadDataFiles", "Check the connection"), ("damage", "damaged")]
)
def test_a_broken_download_leaves_no_files(cli, api, fault, message):
    api.fault = fault
    status, _, errors = cli(*USUAL, "step=download")
    assert (status, message in errors) == (2, True)
    assert not list(Path("data").iterdir())


def test_no_credentials_is_a_clear_error_in_a_notebook_too(cli, monkeypatch):
    monkeypatch.delenv("KAGGLE_KEY")
    monkeypatch.setattr(builtins, "exit", sys.exit)  # The builtin would close pytest's stdin.
    assert "kaggle auth login" in cli(*USUAL, "step=download")[2]
    monkeypatch.delattr(builtins, "exit")  # IPython does this.
    assert "kaggle auth login" in cli(*USUAL, "step=download")[2]


def test_a_missing_client_or_name_says_what_to_do(cli, monkeypatch):
    assert "Set competition.kaggle" in cli("competition=custom", "step=download")[2]
    monkeypatch.setitem(sys.modules, "kaggle.api.kaggle_api_extended", None)
    status, _, errors = cli(*USUAL, "step=download")
    assert status == 2
    assert "pip install kaggle" in errors
