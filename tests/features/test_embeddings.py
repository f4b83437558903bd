"""Pretrained sentence embeddings. The slow tests download a small model from Hugging Face."""

import os
import socket
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import polars as pl
import pytest

import toy
from foldstack import UserError
from foldstack.blocks import sentences

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ANIMALS = [
    "dog",
    "cat",
    "horse",
    "cow",
    "sheep",
    "goat",
    "pig",
    "rabbit",
    "tiger",
    "lion",
    "wolf",
    "bear",
    "fox",
    "deer",
    "monkey",
]
VEHICLES = [
    "car",
    "bus",
    "truck",
    "train",
    "van",
    "tram",
    "taxi",
    "jeep",
    "lorry",
    "tractor",
    "boat",
    "ship",
    "plane",
    "bike",
    "jet",
]


@pytest.fixture
def sightings(tmp_path):
    """The test rows have only animals and vehicles that no training row has."""
    rows = [
        {"text": f"We saw the {word} {place} on {day}", "target": int(word in ANIMALS)}
        for pair in zip(ANIMALS, VEHICLES, strict=True)
        for place in ("outside", "nearby")
        for day in ("Monday", "Friday", "Sunday")
        for word in pair
    ]
    order = [*np.random.default_rng(0).permutation(144), *range(144, 180)]
    frame = pl.DataFrame(rows)[order].with_row_index("id")
    toy.write(tmp_path / "data", frame, test_rows=36)
    return frame


@pytest.fixture(scope="module")
def encoder():
    return pytest.importorskip("sentence_transformers").SentenceTransformer(MODEL, device="cpu")


def run(folder, model, **keys):
    return toy.run(folder, "cv.folds=2", "cv.infer=false", metric="auc", text_model=model, **keys)


def test_a_missing_extra_a_missing_folder_and_no_text_each_get_a_message(
    sightings, tmp_path, monkeypatch
):
    monkeypatch.setattr(sentences, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="Run: pip install sentence-transformers"):
        run(tmp_path, MODEL)
    with pytest.raises(UserError, match="absent is not a folder"):
        run(tmp_path, str(tmp_path / "absent"))
    with pytest.raises(UserError, match="no column in use has free text"):
        run(tmp_path, MODEL, exclude="text")


@pytest.mark.slow
def test_vectors_are_the_librarys_and_do_not_depend_on_other_rows(encoder):
    texts = ["A dog barks.", None, "Fire near the old town " * 9, "", "A dog barks."]
    keys = {"column": "text", "model": MODEL, "version": sentences.find_version(MODEL)}
    vectors = sentences.embeddings(pl.DataFrame({"text": texts}), **keys)
    expected = encoder.encode([text for text in texts if text is not None])
    np.testing.assert_allclose(vectors.drop_nulls().to_numpy(), expected, atol=1e-5)
    for row in (0, 1):
        assert sentences.embeddings(pl.DataFrame({"text": [texts[row]]}), **keys).equals(
            vectors[row]
        )


@pytest.mark.slow
@pytest.mark.usefixtures("encoder")
def test_unseen_words_are_understood_and_a_second_run_loads_no_model(
    sightings, tmp_path, monkeypatch
):
    first = run(tmp_path, "all-MiniLM-L6-v2")
    assert ((first.submission["target"] > 0.5) == sightings["target"][144:]).mean() > 0.9
    monkeypatch.setattr(sentences, "find_spec", lambda name: None)
    sentences._load_encoder.cache_clear()
    assert run(tmp_path, "all-MiniLM-L6-v2").submission.equals(first.submission)


@pytest.mark.slow
def test_a_run_predicts_from_its_folder_until_that_changes(encoder, sightings, tmp_path):
    encoder.save(str(tmp_path / "model"))
    first = run(tmp_path, str(tmp_path / "model"), run="first")

    def predict(rows):
        sentences._load_encoder.cache_clear()
        sightings[-rows:].drop("target").write_csv(tmp_path / "later.csv")
        return toy.run(tmp_path, step="predict", run="first", test=tmp_path / "later.csv")

    assert predict(5).submission.equals(first.submission[-5:])
    (tmp_path / "model/model.safetensors").write_bytes(b"damaged")
    with pytest.raises(UserError, match="have changed since the run was trained"):
        predict(4)
    with pytest.raises(UserError, match="The folder must hold a model"):
        run(tmp_path, str(tmp_path / "model"))


@pytest.mark.slow
@pytest.mark.usefixtures("encoder", "sightings")
@pytest.mark.parametrize("is_reachable", [True, False])
def test_a_wrong_name_or_no_network_gives_one_line(is_reachable, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub, bind_and_activate=False) as hub:
        hub.server_bind()
        if is_reachable:
            hub.server_activate()
            Thread(target=hub.serve_forever, daemon=True).start()
        local = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        done = subprocess.run(
            toy.command("competition=custom", "data_dir=data", "text_model=no/model"),
            cwd=tmp_path, env=os.environ | local | {"no_proxy": "127.0.0.1"}, capture_output=True,
            encoding="utf-8", check=False, timeout=120,
        )  # fmt: skip
        if is_reachable:
            hub.shutdown()
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "The text_model no/model cannot be loaded" in done.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("encoder")
def test_a_run_predicts_from_the_hubs_cache_with_no_network(sightings, tmp_path, monkeypatch):
    first = run(tmp_path, MODEL)
    sightings[-3:].drop("target").write_csv(tmp_path / "later.csv")
    words = ("competition=custom", "output_dir=out", "step=predict", "test=later.csv")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        subprocess.run(toy.command(*words), cwd=tmp_path, check=True, timeout=120)
    (file,) = set(tmp_path.glob("out/submissions/*/*/submission.csv")) - {
        first.folder / "submission.csv"
    }
    np.testing.assert_allclose(pl.read_csv(file)["target"], first.submission["target"][-3:], 1e-5)
