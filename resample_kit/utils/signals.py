"""Deferral of SIGINT during operations that should not be interrupted."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class DeferredInterrupt:
    received: bool = False


@contextmanager
def defer_first_interrupt() -> Iterator[DeferredInterrupt]:
    """Record the first SIGINT within the block, and pass any later one to the previous handler."""
    interrupt = DeferredInterrupt()
    previous_handler = signal.getsignal(signal.SIGINT)
    # Only the main thread can set a handler, and one installed from C cannot be restored.
    if previous_handler is None or threading.current_thread() is not threading.main_thread():
        yield interrupt
        return

    def record_interrupt(signal_number: int, frame: object) -> None:
        interrupt.received = True
        signal.signal(signal.SIGINT, previous_handler)

    signal.signal(signal.SIGINT, record_interrupt)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, previous_handler)
