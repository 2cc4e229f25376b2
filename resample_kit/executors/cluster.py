"""Job execution on a Dask cluster."""

import pickle
import uuid
from collections.abc import Hashable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.util import find_spec

lazy from distributed import Client, Future, KilledWorker, wait
lazy from distributed.comm import CommClosedError

from resample_kit.exceptions import InputError, format_exception, make_missing_extra_error
from resample_kit.executors.base import Job, WorkerDied
from resample_kit.stored import dump_for_transport
lazy from resample_kit.executors.dask_worker import CancellationPlugin, PickledState, run_task

CONNECT_TIMEOUT_SECONDS = 3
WORKER_TIMEOUT_SECONDS = 20


@contextmanager
def connect_client(scheduler: object) -> Iterator[Client | None]:
    """Yield a temporary client for an address or a cluster. A client or None is yielded as is."""
    if scheduler is None:
        yield None
        return
    if not find_spec("distributed"):
        raise make_missing_extra_error("Running on a cluster", "dask")
    if isinstance(scheduler, Client):
        yield scheduler
        return
    # Without an address, Dask would start a local cluster.
    if not (address := get_scheduler_address(scheduler)):
        raise InputError(f"scheduler must be a Dask client, cluster or address, not {scheduler!r}.")
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address} ({format_exception(error)}). "
            "Check the address, or start one with `dask scheduler`."
        ) from error
    try:
        yield client
    finally:
        client.close()


def get_scheduler_address(scheduler: object) -> str | None:
    """Return the address of a client or a cluster, or None for a closed client."""
    if isinstance(scheduler, str):
        return scheduler
    client_address = getattr(getattr(scheduler, "scheduler", None), "address", None)
    return getattr(scheduler, "scheduler_address", client_address)


class DaskExecutor[State]:
    """Dask itself reruns the job of a lost worker, and copies the state to a worker that joins."""

    def __init__(self, state: State, client: Client) -> None:
        self._client, self._pickled_state = client, PickledState(state)
        self._futures: dict[str, Future] = {}
        self._state_future: Future | None = None
        self._plugin_name = ""  # empty while no plugin is registered

    def submit(self, key: str, job: Job[State], affinity: Hashable = None) -> None:
        with self._translate_errors():
            # The scattered state is lost if all workers that hold it are.
            if self._state_future is None or self._state_future.status != "finished":
                self._wait_for_worker()
                self._register_plugin()
                self._state_future = self._client.scatter(
                    self._pickled_state, broadcast=True, hash=False
                )
            self._futures[key] = self._client.submit(
                run_task, dump_for_transport(job), self._state_future, self._plugin_name, pure=False
            )

    def collect_results(self, timeout: float | None) -> dict[str, object]:
        with self._translate_errors():
            with self._client.as_current(), suppress(TimeoutError, CancelledError):
                seconds = min(timeout or WORKER_TIMEOUT_SECONDS, WORKER_TIMEOUT_SECONDS)
                wait(list(self._futures.values()), seconds, "FIRST_COMPLETED")
            finished_keys = [key for key, future in self._futures.items() if future.done()]
            if not finished_keys:
                self._wait_for_worker()
            return {key: self._pop_result(key) for key in finished_keys}

    def cancel(self, key: str) -> None:
        if future := self._futures.pop(key, None):
            future.cancel()

    def cancel_all(self) -> None:
        self._futures.clear()  # Dask releases the tasks and the data that no future refers to
        self._state_future = None
        plugin_name, self._plugin_name = self._plugin_name, ""
        if plugin_name and self._client.status == "running":
            # The scheduler may be unreachable, or a worker may have failed to load the plugin.
            with suppress(Exception):
                self._client.unregister_worker_plugin(plugin_name)

    def _register_plugin(self) -> None:
        if not self._plugin_name:
            self._plugin_name = f"resample-kit-{uuid.uuid4()}"
            self._client.register_plugin(CancellationPlugin(), name=self._plugin_name)

    def _pop_result(self, key: str) -> object:
        try:
            return pickle.loads(self._futures.pop(key).result())
        except KilledWorker, CancelledError:
            if self._client.status != "running":  # a lost connection is not the job's failure
                raise
            return WorkerDied("Its worker died")

    def _wait_for_worker(self) -> None:
        """Block until the cluster has a worker.

        An adaptive cluster requests one only while a task is pending. The request may be queued.
        """
        if self._client.nthreads():
            return
        probe = self._client.submit(int, pure=False)
        while True:
            with suppress(TimeoutError):
                probe.result(WORKER_TIMEOUT_SECONDS)
                return
            if not getattr(self._client.cluster, "plan", None) and not self._client.nthreads():
                raise ConnectionError(
                    f"The Dask cluster has had no worker for {WORKER_TIMEOUT_SECONDS} seconds"
                )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise `ConnectionError` for a lost scheduler: Dask's error depends on the operation."""
        try:
            yield
        except ImportError as error:
            raise InputError(
                f"A worker lacks a package: {format_exception(error)}. "
                "Install the same packages on the workers as on the client."
            ) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CommClosedError):
                raise
            raise ConnectionError("The connection to the Dask cluster is lost") from error
