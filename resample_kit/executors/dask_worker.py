"""The code that runs on a Dask worker. Importing it requires the `dask` extra."""

import pickle
import threading
from concurrent.futures import Future

from distributed import WorkerPlugin, get_worker

from resample_kit.executors.base import WorkerDied
from resample_kit.stored import dump_for_transport

CANCELLATION_POLL_SECONDS = 0.2


class PickledState:
    """The workers' state as bytes, so that Dask replicates it without any worker's caches."""

    def __init__(self, state: object) -> None:
        self.content = dump_for_transport(state)
        self.idle_copies: dict[int, object] = {}  # by thread ID: the caches are not thread-safe

    def __getstate__(self) -> dict[str, object]:
        return {"content": self.content, "idle_copies": {}}


class CancellationPlugin(WorkerPlugin):
    """Records the tasks that were cancelled while they were executing."""

    def __init__(self) -> None:
        self._cancelled_keys: set[object] = set()

    def transition(self, key: object, start: str, finish: str, **kwargs: object) -> None:
        if start == "executing" and finish in ("released", "cancelled"):
            self._cancelled_keys.add(key)

    def pop_cancellation(self, key: object) -> bool:
        """Return whether `key` was cancelled, and reset it, since the scheduler may resubmit it."""
        is_cancelled = key in self._cancelled_keys
        if is_cancelled:
            self._cancelled_keys.remove(key)
        return is_cancelled


def run_task(pickled_job: bytes, pickled_state: PickledState, plugin_name: str) -> bytes:
    """Return the job's pickled result.

    Dask cannot interrupt a task. The job therefore runs in a daemon thread, and a cancelled task
    returns without it, which frees the worker's slot.
    """
    worker, thread_id = get_worker(), threading.get_ident()
    task_key = worker.get_current_task()
    job = pickle.loads(pickled_job)
    if thread_id in pickled_state.idle_copies:
        state = pickled_state.idle_copies.pop(thread_id)
    else:
        state = pickle.loads(pickled_state.content)
    result: Future[bytes] = Future()

    def call_job() -> None:
        try:
            result.set_result(dump_for_transport(job(state)))
        except BaseException as error:
            result.set_exception(error)

    job_thread = threading.Thread(target=call_job, daemon=True)
    job_thread.start()
    while not result.done():
        plugin = worker.plugins.get(plugin_name)  # unregistered once all jobs are cancelled
        if not isinstance(plugin, CancellationPlugin) or plugin.pop_cancellation(task_key):
            return dump_for_transport(WorkerDied("It was cancelled"))
        job_thread.join(CANCELLATION_POLL_SECONDS)
    pickled_state.idle_copies[thread_id] = state
    return result.result()
