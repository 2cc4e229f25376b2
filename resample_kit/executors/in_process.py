"""Sequential job execution in the current process."""

import pickle
from collections.abc import Hashable

from resample_kit.executors.base import Job
from resample_kit.stored import dump_for_transport


class InProcessExecutor[State]:
    """Runs one job per `collect_results` call, in submission order and without a timeout."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._queued: dict[str, Job[State]] = {}

    def submit(self, key: str, job: Job[State], affinity: Hashable = None) -> None:
        self._queued[key] = job

    def collect_results(self, timeout: float | None) -> dict[str, object]:
        key = next(iter(self._queued))
        result = self._queued.pop(key)(self._state)
        # A worker returns a copy, so results share the same objects for any number of jobs.
        return {key: pickle.loads(dump_for_transport(result))}

    def cancel(self, key: str) -> None:
        self._queued.pop(key, None)

    def cancel_all(self) -> None:
        self._queued.clear()
