"""Compute resources, and the executor that they imply. Only the timeout affects a result."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import joblib

from resample_kit.exceptions import InputError
from resample_kit.executors.base import Executor, RetryingExecutor
from resample_kit.executors.cluster import DaskExecutor
from resample_kit.executors.in_process import InProcessExecutor
lazy from resample_kit.executors.processes import ProcessExecutor

if TYPE_CHECKING:
    from distributed import Client

# A forked worker starts in milliseconds, while a spawned one spends a second or two on imports.
CAN_FORK = sys.platform == "linux"
MIN_CELLS_FOR_SPAWN = 20_000


def resolve_n_jobs(n_jobs: int | None) -> int:
    """Return the number of workers for `n_jobs`, by joblib's convention that -1 is all cores."""
    if n_jobs == 0:
        raise InputError("The number of jobs cannot be 0. Use -1 for all cores.")
    return joblib.effective_n_jobs(n_jobs)


@dataclass(frozen=True)
class Resources:
    n_jobs: int = 1
    client: Client | None = None
    timeout: float | None = None

    @contextmanager
    def open_executor[State](
        self, state: State, *, cell_count: int, is_fork_safe: bool
    ) -> Iterator[Executor[State]]:
        """Yield an executor whose workers hold `state`, and release them on exit.

        `cell_count` is the size of the data, which decides whether spawning pays off.
        """
        executor = RetryingExecutor(self._create_executor(state, cell_count, is_fork_safe))
        try:
            yield executor
        finally:
            executor.cancel_all()

    def _create_executor[State](
        self, state: State, cell_count: int, is_fork_safe: bool
    ) -> Executor[State]:
        if self.client is not None:
            return DaskExecutor(state, self.client)
        is_parallel = self.n_jobs > 1 and (CAN_FORK or cell_count > MIN_CELLS_FOR_SPAWN)
        # A running job can be stopped at the timeout only if it has its own process.
        needs_processes = is_parallel or self.timeout is not None
        if needs_processes and not multiprocessing.current_process().daemon:
            return ProcessExecutor(state, self.n_jobs, use_fork=CAN_FORK and is_fork_safe)
        return InProcessExecutor(state)
