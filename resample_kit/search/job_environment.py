"""The process-wide and thread-local settings under which a job runs, in any worker."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from resample_kit.executors.base import Job


@dataclass(frozen=True)
class ConfiguredJob[State]:
    """A job that runs under the scikit-learn configuration of the thread that created it.

    The configuration is thread-local, so even a forked worker does not inherit it.
    """

    job: Job[State]
    sklearn_config: Mapping[str, object] = field(default_factory=get_config)

    def __call__(self, state: State) -> object:
        with config_context(**self.sklearn_config):
            return self.job(state)


@contextmanager
def configure_job_environment() -> Iterator[None]:
    """Use one native thread, ignore warnings, and fix the scikit-learn options that jobs rely on.

    Jobs run concurrently, and the rounding of a multithreaded sum depends on the thread count.
    """
    with (
        _get_threadpool_controller().limit(limits=1),
        warnings.catch_warnings(action="ignore"),
        config_context(assume_finite=True, transform_output="default"),
    ):
        yield


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()
