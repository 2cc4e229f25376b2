from resample_kit.executors.base import RetryingExecutor, WorkerDied

WORKER_DIED = WorkerDied("Its worker died")


class SharedFailureExecutor:
    """As on a cluster, one crash fails every running job."""

    def __init__(self):
        self.jobs = {}

    def submit(self, key, job, affinity=None):
        self.jobs[key] = job

    def collect_results(self, timeout):
        jobs, self.jobs = self.jobs, {}
        return dict.fromkeys(jobs, WORKER_DIED) if "crash" in jobs.values() else jobs


def test_only_the_crashing_job_fails_after_isolated_retries():
    executor, results = RetryingExecutor(SharedFailureExecutor()), {}
    for key, job in enumerate(["first", "crash", "last"]):
        executor.submit(key, job)
    while len(results) < 3:
        results |= executor.collect_results(None)
    assert results == {0: "first", 1: WORKER_DIED, 2: "last"}
