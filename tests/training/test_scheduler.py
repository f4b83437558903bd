import threading
import time

import pytest

from foldstack.errors import UserError
from foldstack.learners.contract import OutOfTime
from foldstack.resources import memory_in_use
from foldstack.store import Store
from foldstack.training.scheduler import Scheduler, Unit

GB = 10**9


def unit(folder, name, work, needs=(), memory=0):
    return Unit(name, Store(folder).entry("units", name), lambda: work, needs, lambda: memory)


def most_at_once(folder, scheduler, units, expected, memory=0):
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

    scheduler.run([unit(folder, str(number), work, memory=memory) for number in range(units)])
    return max(counts), shares


def test_units_run_side_by_side_within_the_threads(tmp_path):
    assert most_at_once(tmp_path, Scheduler(3, 100 * GB), 6, 3) == (3, {1})


def test_few_units_share_out_the_threads(tmp_path):
    assert most_at_once(tmp_path, Scheduler(8, 100 * GB), 2, 2) == (2, {4})


def test_with_room_for_one_unit_they_run_one_by_one_on_all_threads(tmp_path):
    scheduler = Scheduler(4, memory_in_use() + 3 * GB)
    assert most_at_once(tmp_path, scheduler, 4, 1, memory=2 * GB) == (1, {4})


def test_a_unit_that_cannot_fit_is_refused_with_the_amount_before_any_runs(tmp_path):
    small = unit(tmp_path, "small", lambda threads: {})
    with pytest.raises(UserError, match=r"large needs about 5\d\.\d GB"):
        Scheduler(2, 10 * GB).run([small, unit(tmp_path, "large", dict, memory=50 * GB)])
    assert not small.entry.exists()


def test_a_failure_keeps_the_unit_that_ran_beside_it(tmp_path):
    slow = unit(tmp_path, "slow", lambda threads: time.sleep(0.1) or {})
    with pytest.raises(ZeroDivisionError):
        Scheduler(2, 100 * GB).run([slow, unit(tmp_path, "bad", lambda threads: 1 / 0)])
    assert slow.entry.exists()


def test_a_unit_out_of_time_is_not_stored_nor_is_what_needs_it(tmp_path):
    def late(threads):
        raise OutOfTime

    cut = unit(tmp_path, "cut", late)
    after, other = (
        unit(tmp_path, n, lambda _: {}, needs) for n, needs in [("a", [cut]), ("b", [])]
    )
    Scheduler(1, 100 * GB).run([after, other])
    assert [one.entry.exists() for one in (cut, after, other)] == [False, False, True]
