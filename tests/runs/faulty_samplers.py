"""Samplers that hang, crash or fail. Tests refer to them as `faulty_samplers:Name`."""

import ctypes
import os
import signal
import time
from pathlib import Path

import numpy as np
from imblearn.over_sampling import RandomOverSampler


class HangingSampler:
    def fit_resample(self, X, y):
        while True:
            time.sleep(1)


class SecondHangingSampler(HangingSampler):
    pass


class ConditionallyHangingSampler:
    def fit_resample(self, X, y):
        while os.environ.get("SAMPLER_HANGS"):
            time.sleep(1)
        return RandomOverSampler(random_state=0).fit_resample(X, y)


class OutOfMemorySampler:
    def fit_resample(self, X, y):
        if os.environ.get("RAISE_MEMORY_ERROR"):
            raise MemoryError
        return RandomOverSampler(random_state=0).fit_resample(X, y)


class PolarsSampler:
    def fit_resample(self, X, y):
        import polars as pl

        minority = pl.from_numpy(X).lazy().filter(pl.Series(y == 1)).sort("column_0").collect()
        return np.vstack([X, minority.to_numpy()]), np.append(y, y[y == 1])


class CrashingSampler:
    def fit_resample(self, X, y):
        os.kill(os.getpid(), signal.SIGKILL)


class CrashOnceSampler:
    """Kills the first worker that finds the file at $CRASH_TRIGGER_PATH, and deletes the file."""

    def __init__(self, sampling_strategy="auto", random_state=None):
        self.sampler = RandomOverSampler(
            sampling_strategy=sampling_strategy, random_state=random_state
        )

    def fit_resample(self, X, y):
        try:
            Path(os.environ["CRASH_TRIGGER_PATH"]).unlink()
        except FileNotFoundError:
            return self.sampler.fit_resample(X, y)
        os.kill(os.getpid(), signal.SIGKILL)


class ParentKillingSampler:
    """Kills the search process, which must be a session leader, and then blocks."""

    def fit_resample(self, X, y):
        assert os.getsid(0) == os.getppid()
        os.kill(os.getppid(), signal.SIGKILL)
        self.block_worker()

    def block_worker(self):
        time.sleep(1000)


class GILHoldingParentKillingSampler(ParentKillingSampler):
    def block_worker(self):
        ctypes.PyDLL(None).sleep(1000)
