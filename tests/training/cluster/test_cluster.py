"""A real Dask scheduler with two worker processes, on loopback."""

import os
import socket
import threading
import time
from contextlib import closing
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import toy
from foldstack import UserError
from foldstack.training.cluster import connection, versions

STEP = """
import os, time
from pathlib import Path

class Marked:
    '''Leaves the id of the process that runs it, and waits there while a file exists.'''
    def __init__(self, folder):
        self.folder = Path(folder)

    def fit(self, rows, labels, context):
        (self.folder / f"{os.getpid()}.pid").touch()
        while (self.folder / "hold").exists():
            time.sleep(0.01)
        return {}, self.transform(rows, {}, context)

    def transform(self, rows, state, context):
        return {"product": rows["x"] * rows["z"]}
"""
MODELS = {
    name: {"_target_": f"foldstack.learners.{name.lower()}.{name}", "params": params}
    for name, params in {"LightGBM": {"learning_rate": 0.3}, "Linear": {}}.items()
}


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def run(folder, name, *overrides, **keys):
    """The step's module is beside the data, where no worker could import it."""
    toy.write(folder / "data", toy.table(3000))
    (folder / "marked.py").write_text(STEP)
    (folder / name).mkdir(exist_ok=True)
    steps = {"product": {"_target_": "marked.Marked", "folder": str(folder / name)}}
    keys = {"preset": "quick", "models": MODELS, "threads": 1} | keys
    competition = {"fold_steps": steps, "code_dir": str(folder)}
    return toy.run(folder, *overrides, competition=competition, output_dir=folder / name, **keys)


def pids(folder):
    return {int(file.stem) for file in folder.glob("*.pid")}


def held(client):
    return client.run(lambda dask_worker: [n for n in dask_worker.plugins if "foldstack" in n])


@pytest.mark.slow
def test_workers_give_the_local_submission_and_get_each_matrix_once(tmp_path, client, monkeypatch):
    sent, register = [], Client.register_plugin
    monkeypatch.setattr(Client, "register_plugin", lambda *a: sent.append(a[1]) or register(*a))
    sizes, pack = [], connection.pack
    monkeypatch.setattr(connection, "pack", lambda *a: sizes.append(p := pack(*a)) or p)
    there = run(tmp_path, "there", cluster=client.scheduler.address)
    here = run(tmp_path, "here")
    assert there.submission.equals(here.submission)
    assert there.oof.equals(here.oof)
    assert set() < pids(tmp_path / "there") <= set(client.run(os.getpid).values())
    (matrix,) = [plugin.matrix for plugin in sent if hasattr(plugin, "matrix")]
    assert len(matrix) == 2900
    assert not any(matrix.values[:50].tobytes() in payload for payload in sizes)
    assert not any(held(client).values())
    assert "cluster:" not in (there.folder / "config.yaml").read_text()


def test_workers_run_the_code_and_read_the_files_that_the_command_read(tmp_path, client):
    step = """
from pathlib import Path

class Scaled:
    def __init__(self, file):
        self.file = Path(file)
        Path(__file__).with_name("sign.py").write_text("SIGN = -1")

    def fit(self, rows, labels, context):
        return {}, self.transform(rows, {}, context)

    def transform(self, rows, state, context):
        from sign import SIGN
        assert (SIGN, self.file.read_text()) == (1, "3")
        return {"product": rows["x"] * rows["z"]}
"""
    toy.write(tmp_path / "data")
    for name, text in {"scaled.py": step, "sign.py": "SIGN = 1", "factor.txt": "3"}.items():
        (tmp_path / name).write_text(text)
    steps = {"product": {"_target_": "scaled.Scaled", "file": "factor.txt"}}
    competition = {"fold_steps": steps, "code_dir": str(tmp_path), "cv": {"folds": 2}}
    result = toy.run(tmp_path, competition=competition, cluster=client.scheduler.address)
    assert [file.read_text() for file in result.folder.glob("code/*/sign.py")] == ["SIGN = 1"]
    assert not any(client.run(eval, "'scaled' in __import__('sys').modules").values())


@pytest.mark.slow
def test_a_sweep_on_workers_tries_the_same_points(tmp_path, client):
    keys = {"sweep": "random", "model": "lightgbm"}
    words = ("sweep.trials=5", "model.params.learning_rate=0.3", "cv.folds=3")
    there = run(tmp_path, "there", *words, cluster=client.scheduler.address, **keys)
    here = run(tmp_path, "here", *words, **keys)
    assert there.table.drop("seconds").equals(here.table.drop("seconds"))


def test_what_a_killed_run_left_on_the_workers_is_freed(tmp_path, client):
    client.register_plugin(WorkerPlugin(), "foldstack Client-gone matrix")
    connection.DaskCluster(client.scheduler.address, 1, 10**9).close()
    assert not any(held(client).values())


def test_other_versions_are_refused(tmp_path, client, monkeypatch):
    ours = versions.versions() | {"lightgbm": "0.1"}
    message = r"lightgbm differs: 0\.1 here, and \d.* on the worker tcp"
    with closing(connection.DaskCluster(client.scheduler.address, 1, 10**9)) as connected:
        monkeypatch.setattr(connection, "versions", lambda: ours)
        # As for a worker that joins after the first check.
        with pytest.raises(UserError, match=message):
            connected.submit(dict).result()
    with pytest.raises(UserError, match=message):
        run(tmp_path, "there", cluster=client.scheduler.address)


def test_a_scheduler_without_foldstack_is_a_clear_error(client, monkeypatch):
    monkeypatch.setattr(connection, "_find_abandoned", lambda: __import__("no_such_module"))
    with pytest.raises(UserError, match="cannot import foldstack"):
        connection.DaskCluster(client.scheduler.address, 1, 10**9)


# Last to use the shared workers: one that restarts as a run ends may keep what that run sent.
@pytest.mark.slow
def test_a_worker_killed_in_mid_run_changes_nothing(tmp_path, client):
    (folder := tmp_path / "there").mkdir()
    (folder / "hold").touch()
    killed = []

    def kill():
        end = time.time() + 60
        while not pids(folder) and time.time() < end:
            time.sleep(0.01)
        try:
            killed.append(psutil.Process(pids(folder).pop()))
            killed[0].kill()
        finally:
            (folder / "hold").unlink()

    threading.Thread(target=kill, daemon=True).start()
    there = run(tmp_path, "there", cluster=client.scheduler.address)
    assert there.submission.equals(run(tmp_path, "here").submission)
    client.wait_for_workers(2)
    assert killed[0].pid not in client.run(os.getpid).values()


def test_tls_without_a_certificate_is_a_clear_error():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="needs a certificate"):
            connection.DaskCluster(f"tls://127.0.0.1:{unheard.getsockname()[1]}", 1, 10**9)


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(UserError, match=f"No Dask scheduler answers at {address}"):
            run(tmp_path, "there", cluster=address)


def test_a_scheduler_with_no_workers_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_WORKER_SECONDS", 0)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        pytest.raises(UserError, match="has no workers"),
    ):
        run(tmp_path, "there", cluster=empty.scheduler_address)


def test_a_scheduler_whose_workers_have_all_paused_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_WORKER_SECONDS", 1)
    monkeypatch.setattr(connection, "WORKERLESS_SECONDS", 1)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.worker.memory.pause": 0.001}),
        LocalCluster(n_workers=1, memory_limit="2GB", **loopback) as full,
        pytest.raises(UserError, match="paused for want of memory"),
    ):
        run(tmp_path, "there", cluster=full.scheduler_address)


def test_a_local_worker_never_pauses():
    with closing(connection.DaskCluster("local", 1, 2 * 10**9)) as cluster:
        limits = cluster.client.run(
            lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction
        )
    assert list(limits.values()) == [False]


@pytest.mark.slow
def test_a_local_cluster_runs_from_the_command_line(tmp_path):
    toy.write(tmp_path / "data")
    words = ("competition=custom", "data_dir=data", "model=linear", "threads=1", "run=there")
    done = toy.cli(tmp_path, *words, "cluster=local")
    assert (done.returncode, done.stderr) == (0, "")
    here = toy.run(tmp_path).folder / "submission.csv"
    assert (
        Path(tmp_path, "submissions/custom/there/submission.csv").read_bytes() == here.read_bytes()
    )
