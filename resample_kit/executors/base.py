"""The executor interface, and an executor that retries jobs whose worker died."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol

# A job is called with the worker's copy of the state that the executor was created with.
type Job[State] = Callable[[State], object]


@dataclass(frozen=True)
class WorkerDied:
    """The result of a job whose worker exited before the job returned."""

    reason: str


@dataclass(frozen=True)
class Submission[State]:
    job: Job[State]
    affinity: Hashable


class Executor[State](Protocol):
    def submit(self, key: str, job: Job[State], affinity: Hashable = None) -> None:
        """Queue `job`. Jobs with equal `affinity` share cached work if one worker runs them."""

    def collect_results(self, timeout: float | None) -> dict[str, object]:
        """Wait up to `timeout` seconds for a job, and return the finished jobs' results by key."""

    def cancel(self, key: str) -> None:
        """Cancel the job with this `key`, whether it is queued or running."""

    def cancel_all(self) -> None:
        """Cancel all jobs and release the workers. A later `submit` acquires workers again."""


class RetryingExecutor[State]:
    """Retries a job once if its worker died.

    The retry runs in isolation, since a concurrent job may have caused the failure.
    """

    def __init__(self, executor: Executor[State]) -> None:
        self._executor = executor
        self._queued: dict[str, Submission[State]] = {}
        self._submitted: dict[str, Submission[State]] = {}
        self._retry_keys: set[str] = set()

    def submit(self, key: str, job: Job[State], affinity: Hashable = None) -> None:
        self._queued[key] = Submission(job, affinity)
        self._submit_queued_jobs()

    def collect_results(self, timeout: float | None) -> dict[str, object]:
        self._submit_queued_jobs()
        results = {}
        for key, result in self._executor.collect_results(timeout).items():
            submission = self._submitted.pop(key)
            if isinstance(result, WorkerDied) and key not in self._retry_keys:
                self._retry_keys.add(key)
                self._queued[key] = submission
            else:
                self._retry_keys.discard(key)
                results[key] = result
        return results

    def cancel(self, key: str) -> None:
        self._queued.pop(key, None)
        self._submitted.pop(key, None)
        self._retry_keys.discard(key)
        self._executor.cancel(key)

    def cancel_all(self) -> None:
        self._queued.clear()
        self._submitted.clear()
        self._retry_keys.clear()
        self._executor.cancel_all()

    def _submit_queued_jobs(self) -> None:
        if self._retry_keys and self._submitted:
            return
        keys = [min(self._retry_keys)] if self._retry_keys else list(self._queued)
        for key in keys:
            submission = self._submitted[key] = self._queued.pop(key)
            self._executor.submit(key, submission.job, submission.affinity)
