"""Ctrl-C, what a kill leaves behind, and cleaning beside another command."""

import os
import signal
import subprocess
from itertools import count
from pathlib import Path

import pytest

import toy
from foldstack import UserError
from foldstack.system.faults import explain_faults
from foldstack.system.staging import stage_folder

slow = pytest.mark.slow
posix = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
# The second fold says that it has begun, and never ends.
STALLING = """
import glob, os, threading
from foldstack.learners.linear import Linear
class Stalling(Linear):
    def fit(self, job):
        if os.environ.get("STALL") and glob.glob("out/models/*/stalling_*/*/manifest.json"):
            os.write(1, b"\\nstalled\\n")
            threading.Event().wait()
        return super().fit(job)
"""


def interrupt(shop, monkeypatch, job, is_due):
    """Ctrl-C, as a notebook gets it, just before the first folder that `is_due` gets its name."""
    rename = Path.rename

    def renaming(staged, path):
        if is_due(path):
            raise KeyboardInterrupt
        return rename(staged, path)

    before = shop.finished()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", renaming)
        with pytest.raises(KeyboardInterrupt):
            shop.run(job)
    assert before.items() <= shop.finished().items()
    assert not shop.unfinished()


def test_a_job_stopped_at_each_stage_ends_as_an_undisturbed_one(cold, undisturbed, monkeypatch):
    for name in ("tables", "block_gap", "linear_folds", "stack_inputs", "shop"):
        interrupt(cold, monkeypatch, "job", lambda path, due=name: path.parent.name == due)
    finished = cold.finished()
    assert cold.product() == undisturbed()
    assert finished.items() < cold.finished().items()


@slow
@pytest.mark.parametrize(("job", "every"), [("scorecard", 6), ("eda", 2), ("sweep", 15)])
def test_the_other_steps_carry_on_after_ctrl_c(cold, undisturbed, monkeypatch, job, every):
    for _ in range(3):
        written = count(1)
        interrupt(cold, monkeypatch, job, lambda _, written=written: next(written) == every)
    assert cold.product(job) == undisturbed(job)


def test_generated_files_that_were_stopped_halfway_are_labelled(shop, tmp_path, monkeypatch):
    (folder := tmp_path / "made").mkdir()
    rename = Path.rename

    def renaming(file, path):
        rename(file, path)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", renaming)
    with pytest.raises(KeyboardInterrupt):
        shop.run("demo_data", demo={"dir": folder})
    assert [file.name for file in folder.iterdir()] == ["GENERATED.md"]


def test_ctrl_c_that_compiled_code_turned_into_an_error_is_still_ctrl_c(tmp_path):
    with pytest.raises(KeyboardInterrupt), explain_faults(tmp_path, "output_dir"):
        raise ImportError("initialization failed") from KeyboardInterrupt()


@slow
@posix
def test_a_running_command_blocks_clean_and_ends_at_once_on_ctrl_c_or_a_kill(cold, undisturbed):
    (cold.folder / "stalling.py").write_text(STALLING)
    learner = "model._target_=stalling.Stalling"
    words = ("competition=shop.yaml", "data_dir=data", "output_dir=out", "model=linear", learner)

    def stop_with(number):
        with subprocess.Popen(
            toy.command(*words, "threads=1"),
            cwd=cold.folder,
            env=os.environ | {"STALL": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background job, as the tests may be, starts with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                assert "stalled\n" in process.stdout
                with pytest.raises(UserError, match="Another command is using the cache of shop"):
                    cold.run(step="clean")
                process.send_signal(number)
                return process.communicate(timeout=120)[1].strip(), process.wait()
            finally:
                process.kill()

    message, status = stop_with(signal.SIGINT)
    assert (status, message.count("\n"), message[:8]) == (130, 0, "Stopped.")
    fits = cold.files("models/*/stalling_*/*/*")
    assert fits
    assert cold.product(words=[learner]) == undisturbed()
    assert fits.items() < cold.files("models/*/stalling_*/*/*").items()

    cold.run(step="clean")
    stop_with(signal.SIGKILL)
    assert cold.run(step="clean").table["bytes_freed"][0] > 0
    assert not cold.unfinished()


def abandon(parent):
    (staged := parent / ".unfinished-killed" / "new").mkdir(parents=True)
    (staged / "large").write_bytes(bytes(10))
    return staged.parent


def test_what_a_kill_left_is_removed_by_the_next_command_that_runs_alone(shop):
    places = ["features/shop/tables", "features/shop_demo", "models/shop/linear_folds"]
    places += ["models/shop/trials/key/linear_folds", "submissions/shop"]
    with stage_folder(shop.out / "features/.commands/shop"):
        left = [abandon(shop.out / place) for place in places]
        shop.run(step="features")
        assert all(folder.exists() for folder in left)
        with pytest.raises(UserError, match="Another command"):
            shop.run(step="clean")
    shop.run(step="features")
    assert not shop.unfinished()


def test_what_a_kill_left_beside_the_users_folder_goes_at_the_next_try(shop, tmp_path):
    with stage_folder(tmp_path) as live:
        dead = abandon(tmp_path)
        shop.run("demo_data", demo={"dir": tmp_path / "made"})
        assert (live.exists(), dead.exists()) == (True, False)
