import multiprocessing
import os
import signal
import sys
import time

import pytest

from resample_kit.executors.base import WorkerDied
from resample_kit.executors.processes import ProcessExecutor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires fork and POSIX signals")


@pytest.fixture
def executor():
    executor = ProcessExecutor("state", max_workers=2, use_fork=True)
    yield executor
    executor.cancel_all()
    assert not multiprocessing.active_children()


def collect_results(executor, count):
    results = {}
    while len(results) < count:
        new_results = executor.collect_results(timeout=60)
        assert new_results
        results |= new_results
    return results


def test_cancelling_one_job_does_not_affect_others(executor):
    executor.submit("hanging", lambda state: time.sleep(1000))
    executor.submit("running", lambda state: time.sleep(0.3) or state)
    executor.submit("queued", len)
    executor.cancel("hanging")
    assert collect_results(executor, 2) == {"running": "state", "queued": 5}


def test_job_is_routed_to_the_worker_with_its_affinity(executor):
    process_ids = []
    for affinities in (["a", "b"], ["b", "a"]):
        for affinity in affinities:
            executor.submit(affinity, lambda state: os.getpid(), affinity)
        process_ids.append(collect_results(executor, 2))
    assert process_ids[0] == process_ids[1]
    assert process_ids[0]["a"] != process_ids[0]["b"]


def test_dead_worker_is_reported_and_replaced(executor):
    executor.submit("crash", lambda state: os.kill(os.getpid(), signal.SIGKILL))
    assert isinstance(collect_results(executor, 1)["crash"], WorkerDied)
    executor.submit("next", len)
    assert collect_results(executor, 1) == {"next": 5}


def test_job_exception_is_raised_in_the_parent(executor):
    executor.submit("invalid", int)
    with pytest.raises(ValueError, match="invalid literal"):
        executor.collect_results(timeout=60)
