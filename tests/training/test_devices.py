"""What can be checked of device=cuda with no GPU."""

import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import matrices
import toy
from foldstack import UserError
from foldstack.core.matrix import View
from foldstack.learners import gpu
from foldstack.learners.catboost import CatBoost
from foldstack.learners.contract import Context, Job, TimeLimit
from foldstack.learners.mlp import MLP

without_gpu = pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="there may be a GPU")


@without_gpu
@pytest.mark.parametrize("model", ["xgboost", "catboost", "mlp", "lightgbm", "linear"])
def test_with_no_gpu_nothing_is_trained(tmp_path, model):
    toy.write(tmp_path / "data")
    with pytest.raises(UserError, match=r"device=cuda, but .* set device=cpu"):
        toy.run(tmp_path, model=model, device="cuda")
    assert not list(tmp_path.glob("out/models/*/*_early_stopping"))


def job(device, task="binary"):
    matrix, labels = matrices.sample(task)
    return Job(View.of(matrix), labels, Context(len(labels), device=device), rounds=3)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("xgboost", "device", "cuda"),
        ("catboost", "task_type", "GPU"),
        ("catboost", "gpu_ram_part", 0.4),
        ("lightgbm", "device_type", "cuda"),
    ],
)
def test_each_booster_is_told_the_device_and_keyed_by_it(name, key, value):
    model = matrices.model(name, job("cpu").labels)
    assert model.learner().resolve_params(job("cuda"))[key] == value
    assert model.learner().resolve_params(job("cpu")).get(key) != value
    assert replace(model, device="cuda").key != model.key


class Apart:
    """Stands in for CuPy's array: like it, it refuses to mix with NumPy's, or to become one."""

    def __init__(self, values):
        self.values = values

    def get(self):
        return self.values.copy()

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a NumPy array")

    def __array_ufunc__(self, function, method, *inputs, **keys):
        return through(getattr(function, method), *inputs, **keys)

    def __array_function__(self, function, types, inputs, keys):
        return through(function, *inputs, **keys)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        attribute = getattr(self.values, name)
        return (
            (lambda *a, **k: through(attribute, *a, **k)) if callable(attribute) else put(attribute)
        )

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return through(self.values.__getitem__, index)

    def __setitem__(self, index, value):
        through(self.values.__setitem__, index, value)


class OnDevice(Apart, np.lib.mixins.NDArrayOperatorsMixin):
    pass


def put(value):
    return OnDevice(value) if isinstance(value, np.ndarray) else value


def through(function, *inputs, **keys):
    def bare(value):
        assert not isinstance(value, np.ndarray), "a NumPy array met one on the device"
        if isinstance(value, tuple):
            return tuple(map(bare, value))
        return value.values if isinstance(value, Apart) else value

    return put(function(*map(bare, inputs), **{name: bare(value) for name, value in keys.items()}))


@pytest.fixture
def fake_cupy(monkeypatch):
    monkeypatch.setitem(
        sys.modules, "cupy", SimpleNamespace(asarray=put, is_available=lambda: True)
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "l1"])
def test_the_mlp_keeps_its_step_on_the_device(fake_cupy, task):
    learner = matrices.model("mlp", job("cpu").labels).learner()
    there, here = (learner.fit(job(device, task))[0]["history"] for device in ("cuda", "cpu"))
    assert np.array_equal(there, here)


@without_gpu
def test_the_run_says_what_ran_where(tmp_path, fake_cupy, capsys):
    toy.write(tmp_path / "data")
    models = {name: {"_target_": matrices.LEARNERS[name]} for name in ("mlp", "lightgbm")}
    result = toy.run(
        tmp_path, "cv.folds=2", preset="quick", models=models, device="cuda", threads=1
    )
    devices = {name: model["device"] for name, model in result.scores["models"].items()}
    assert devices == {"mlp": "cuda", "lightgbm": "cpu"}
    assert "cpu: lightgbm" in capsys.readouterr().out


def test_waiting_for_the_gpu_uses_none_of_a_fits_time(monkeypatch):
    now, readings = [0.0], []
    monkeypatch.setattr(
        gpu, "time", SimpleNamespace(time=lambda: readings.append(now[0]) or readings[-1])
    )
    first, second = (Context(1, device="cuda", time_limit=TimeLimit(10)) for _ in range(2))

    def fit():
        with gpu.reserve(second):
            return second.time_limit.ends_at - now[0]

    with ThreadPoolExecutor(1) as pool:
        with gpu.reserve(first):
            readings.clear()
            waiting = pool.submit(fit)
            while not readings:
                time.sleep(0.001)
            now[0] = 60
        assert waiting.result() == 10


def test_cupy_without_its_cuda_libraries_is_found_before_training(fake_cupy, monkeypatch):
    def multiply(*_):
        raise ImportError("libcublas.so.12: cannot open shared object file")

    monkeypatch.setattr(OnDevice, "__matmul__", multiply)
    with pytest.raises(UserError, match=r"libcublas.*cupy-cuda12x\[ctk\]"):
        MLP().finds_gpu()


def test_catboosts_column_sampling_is_refused_before_training():
    with pytest.raises(UserError, match="Remove colsample_bylevel"):
        CatBoost({"colsample_bylevel": 0.5}).finds_gpu()
