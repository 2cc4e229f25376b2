"""The code that runs inside a worker process.

The parent blocks while a spawned worker imports this module, so it imports no numeric library.
"""

import ctypes
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection

lazy from resample_kit.stored import dump_for_transport

PR_SET_PDEATHSIG = 1  # the prctl(2) option that requests a signal when the parent dies

_get_state: Callable[[], object]
_job_thread: ThreadPoolExecutor


def initialize_forked_worker(state: object, parent_pid: int) -> None:
    # SIGKILL ends even a worker that holds the GIL, which releases the locks that it inherited.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:  # the parent died before the request
        os._exit(0)
    _initialize_worker(lambda: state)


def initialize_spawned_worker(pickled_state: bytes, parent_pipe: Connection) -> None:
    threading.Thread(target=_exit_on_eof, args=(parent_pipe,), daemon=True).start()
    # The first job unpickles the state, so that the parent receives any error.
    _initialize_worker(cache(lambda: pickle.loads(pickled_state)))


def run_job(pickled_job: bytes) -> bytes:
    """Return the job's result, or the exception that it raised, as a pickle."""
    # OpenMP's threads do not survive a fork, and the thread that forked would wait for them.
    return _job_thread.submit(_call_job, pickled_job).result()


def _initialize_worker(get_state: Callable[[], object]) -> None:
    global _get_state, _job_thread
    _get_state, _job_thread = get_state, ThreadPoolExecutor(max_workers=1)
    # pebble's SIGTERM handler is Python code, which cannot run while native code holds the GIL.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # joblib starts no nested worker processes in a daemon process.
    multiprocessing.current_process().daemon = True


def _call_job(pickled_job: bytes) -> bytes:
    try:
        return dump_for_transport(pickle.loads(pickled_job)(_get_state()))
    except Exception as error:
        return dump_for_transport(error)


def _exit_on_eof(parent_pipe: Connection) -> None:
    """Exit once the parent's end of the pipe is closed, as it is when the parent dies."""
    with suppress(EOFError, OSError):
        parent_pipe.recv_bytes()
    os._exit(0)
