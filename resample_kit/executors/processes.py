"""Job execution in worker processes, managed by pebble.

Each worker is a single-process pool, so that a job can be routed to the worker that has cached its
inputs. With one shared queue every worker builds every fold's features: on a table with text, that
cost 3% more CPU time with two workers and 9% with five.
"""

import os
import pickle
import signal
import threading
import warnings
from collections.abc import Hashable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from enum import IntEnum
from multiprocessing.connection import Connection
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
lazy from multiprocessing.popen_fork import Popen as ForkPopen

from joblib.externals.loky.backend import get_context as get_loky_context
from pebble import ProcessExpired, ProcessPool

from resample_kit.executors import process_worker
from resample_kit.executors.base import Job, Submission, WorkerDied
from resample_kit.stored import dump_for_transport
from resample_kit.utils.signals import defer_first_interrupt

SHUTDOWN_TIMEOUT_SECONDS = 10
_FORK_LOCK = threading.RLock()  # reentrant, since a child inherits it in the acquired state


class _SerializedForkProcess(BaseProcess):
    """pebble replaces a dead worker from its own thread, and filelock rejects concurrent forks."""

    _start_method = "fork"

    @staticmethod
    def _Popen(process: BaseProcess) -> ForkPopen:
        with _FORK_LOCK:
            return ForkPopen(process)


class _SerializedForkContext(BaseContext):
    _name = "fork"
    Process = _SerializedForkProcess


class _AffinityMatch(IntEnum):
    """How a job's affinity relates to a worker's, from the most preferred to the least."""

    THIS_WORKER = 0
    NO_WORKER = 1
    NO_AFFINITY = 2
    OTHER_WORKER = 3


@dataclass(eq=False)
class _Worker:
    pool: ProcessPool
    # The pipe whose EOF tells a spawned worker that this process has died.
    liveness_pipe: tuple[Connection, Connection] | None = None
    affinity: Hashable = None  # of the last job that had one


@dataclass(frozen=True)
class _RunningJob:
    worker: _Worker
    future: Future[bytes]


class ProcessExecutor[State]:
    """Runs one job at a time per process, so that a job that hangs or crashes affects no other."""

    def __init__(self, state: State, max_workers: int, use_fork: bool) -> None:
        self._state, self._max_workers, self._use_fork = state, max_workers, use_fork
        self._queued: dict[str, Submission[State]] = {}
        self._running: dict[str, _RunningJob] = {}
        self._workers: list[_Worker] = []
        self._shutdown_threads: list[threading.Thread] = []

    def submit(self, key: str, job: Job[State], affinity: Hashable = None) -> None:
        self._queued[key] = Submission(job, affinity)
        self._dispatch_jobs(expects_more_jobs=True)

    def collect_results(self, timeout: float | None) -> dict[str, object]:
        self._dispatch_jobs()
        futures = [running.future for running in self._running.values()]
        finished = wait(futures, timeout, FIRST_COMPLETED).done
        keys = [key for key, running in self._running.items() if running.future in finished]
        results = {key: self._pop_result(key) for key in keys}
        self._dispatch_jobs()
        for result in results.values():
            if isinstance(result, Exception):
                raise result
        return results

    def cancel(self, key: str) -> None:
        self._queued.pop(key, None)
        if running := self._running.pop(key, None):
            self._stop_worker(running.worker)

    def cancel_all(self) -> None:
        self._queued.clear()
        self._running.clear()
        for worker in list(self._workers):
            self._stop_worker(worker)
        while self._shutdown_threads:
            self._shutdown_threads.pop().join(SHUTDOWN_TIMEOUT_SECONDS)

    def _pop_result(self, key: str) -> object:
        running = self._running.pop(key)
        if (error := running.future.exception()) is None:
            return pickle.loads(running.future.result())
        # pebble forks a replacement from its own thread, where another thread may hold a lock.
        self._stop_worker(running.worker)
        if isinstance(error, ProcessExpired):
            return WorkerDied(f"Its worker died, with exit code {error.exitcode}")
        return WorkerDied("Its worker died")

    def _dispatch_jobs(self, expects_more_jobs: bool = False) -> None:
        while self._queued and len(self._running) < self._max_workers:
            busy_workers = {running.worker for running in self._running.values()}
            idle_workers = [worker for worker in self._workers if worker not in busy_workers]
            idle_workers = idle_workers or [self._start_worker()]
            matches = {
                (key, worker): self._match_affinity(worker, submission.affinity)
                for key, submission in self._queued.items()
                for worker in idle_workers
            }
            key, worker = min(matches, key=matches.__getitem__)
            if expects_more_jobs and matches[key, worker] is _AffinityMatch.OTHER_WORKER:
                return
            pickled_job = dump_for_transport(self._queued[key].job)
            try:
                future = worker.pool.schedule(process_worker.run_job, (pickled_job,))
            except RuntimeError:  # the worker died while it was idle
                self._stop_worker(worker)
            else:
                worker.affinity = self._queued.pop(key).affinity or worker.affinity
                self._running[key] = _RunningJob(worker, future)

    def _match_affinity(self, worker: _Worker, affinity: Hashable) -> _AffinityMatch:
        if affinity is None:
            return _AffinityMatch.NO_AFFINITY
        if affinity == worker.affinity:
            return _AffinityMatch.THIS_WORKER
        if any(affinity == other.affinity for other in self._workers):
            return _AffinityMatch.OTHER_WORKER
        return _AffinityMatch.NO_WORKER

    def _start_worker(self) -> _Worker:
        worker = self._create_worker()
        # During a fork, a KeyboardInterrupt would be printed and then discarded.
        with defer_first_interrupt() as interrupt, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            self._workers.append(worker)
            _ = worker.pool.active  # pebble starts the process on first use
        if interrupt.received:
            signal.raise_signal(signal.SIGINT)
        return worker

    def _create_worker(self) -> _Worker:
        if self._use_fork:
            pool = ProcessPool(
                max_workers=1,
                initializer=process_worker.initialize_forked_worker,
                initargs=(self._state, os.getpid()),
                context=_SerializedForkContext(),
            )
            return _Worker(pool)
        # The standard library's "spawn" method would run the user's script again in each worker.
        context = get_loky_context("loky")
        reader, writer = context.Pipe(duplex=False)
        pool = ProcessPool(
            max_workers=1,
            initializer=process_worker.initialize_spawned_worker,
            initargs=(dump_for_transport(self._state), reader),
            context=context,
        )
        return _Worker(pool, liveness_pipe=(reader, writer))

    def _stop_worker(self, worker: _Worker) -> None:
        """Terminate `worker` in a background thread, which `cancel_all` waits for.

        If the worker is terminated in the middle of a message, `join` blocks until the other
        forked workers exit too, since they have inherited its pipes.
        """
        worker.pool.stop()
        thread = threading.Thread(target=_join_worker, args=(worker,), daemon=True)
        thread.start()
        self._shutdown_threads.append(thread)
        self._workers.remove(worker)


def _join_worker(worker: _Worker) -> None:
    worker.pool.join()
    for connection in worker.liveness_pipe or ():
        connection.close()
