import threading
import time

import pytest

import toy
from foldstack.cache.store import Store
from foldstack.errors import UserError
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import OutOfTime
from foldstack.learners.mlp import MLP
from foldstack.system.resources import memory_in_use
from foldstack.training.scheduler import Scheduler, Unit

GB = 10**9


def unit(folder, name, work, memory=0):
    return Unit(name, Store(folder).entry("units", name), lambda: work, lambda: memory)


def together(*units):
    """One task with one batch."""
    return [iter([units])]


def count_at_once(folder, scheduler, units, expected, memory=0):
    """Each unit waits until `expected` run together, so too few at once is an error too."""
    barrier, running, counts, shares = threading.Barrier(expected, timeout=20), [], [], set()

    def work(threads):
        running.append(1)
        barrier.wait()
        time.sleep(0.02)
        counts.append(len(running))
        shares.add(threads)
        running.pop()
        return {}

    scheduler.run(together(*(unit(folder, str(n), work, memory) for n in range(units))))
    return max(counts), shares


def test_units_run_side_by_side_within_the_threads(tmp_path):
    assert count_at_once(tmp_path, Scheduler(3, 100 * GB), 6, 3) == (3, {1})


def test_few_units_share_out_the_threads(tmp_path):
    assert count_at_once(tmp_path, Scheduler(8, 100 * GB), 2, 2) == (2, {4})


def test_with_room_for_one_unit_they_run_one_by_one_on_all_threads(tmp_path):
    scheduler = Scheduler(4, memory_in_use() + 3 * GB)
    assert count_at_once(tmp_path, scheduler, 4, 1, memory=2 * GB) == (1, {4})


def test_a_model_that_cannot_fit_is_refused_with_the_amount_before_any_is_trained(tmp_path):
    toy.write(tmp_path / "data")
    with pytest.raises(UserError, match=r"needs about [\d.]+ [MG]B of memory, and 10.0 MB may"):
        toy.run(tmp_path, memory="10MB")
    assert not list(tmp_path.glob("out/models/*/linear_*"))


def test_a_model_that_its_fold_steps_make_too_wide_is_refused_before_any_is_trained(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(MLP, "memory", lambda self, shape: 10**15 * (shape.width > 4))
    encoded = {"_target_": f"{TargetEncoding.__module__}.TargetEncoding", "columns": ["city"]}
    models = {
        "first": {"_target_": "foldstack.learners.linear.Linear"},
        "wide": {"_target_": f"{MLP.__module__}.MLP", "fold_steps": {"encoded": encoded}},
    }
    toy.write(tmp_path / "data")
    with pytest.raises(UserError, match="The model wide needs about"):
        toy.run(tmp_path, preset="quick", models=models, threads=1)
    assert not list(tmp_path.glob("out/models/*/linear_*"))


def test_a_failure_keeps_the_unit_that_ran_beside_it(tmp_path):
    slow = unit(tmp_path, "slow", lambda threads: time.sleep(0.1) or {})
    with pytest.raises(ZeroDivisionError):
        Scheduler(2, 100 * GB).run(together(slow, unit(tmp_path, "bad", lambda threads: 1 / 0)))
    assert slow.entry.exists()


def test_a_unit_out_of_time_is_not_stored_and_the_rest_go_on(tmp_path):
    def late(threads):
        raise OutOfTime

    units = unit(tmp_path, "late", late), unit(tmp_path, "other", lambda threads: {})
    Scheduler(1, 100 * GB).run(together(*units))
    assert [each.entry.exists() for each in units] == [False, True]


def test_a_unit_that_two_tasks_share_runs_once_and_before_what_follows_it(tmp_path):
    calls = []

    def task(name):
        yield [unit(tmp_path, "shared", lambda _: time.sleep(0.05) or calls.append("shared") or {})]
        yield [unit(tmp_path, name, lambda _: calls.append("own") or {})]

    Scheduler(3, 100 * GB).run([task("a"), task("b")])
    assert calls == ["shared", "own", "own"]


def test_a_refusal_does_not_depend_on_what_the_process_happens_to_hold(tmp_path, monkeypatch):
    toy.write(tmp_path / "data")
    monkeypatch.setattr("foldstack.training.scheduler.memory_in_use", lambda: 50 * GB)
    assert toy.run(tmp_path, "cv.folds=2", memory="1GB").score > 0.8
