"""Job scheduling with a result cache, a timeout, and handling of hung or dead workers."""

import hashlib
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from typing import Literal, Protocol, cast

from resample_kit.executors.base import Executor, WorkerDied
from resample_kit.search.cache_keys import format_stable_repr
from resample_kit.search.evaluation_job import EvaluationJob
from resample_kit.search.evaluation_result import EvaluationResult
from resample_kit.search.evaluator import Evaluator
from resample_kit.search.job_environment import ConfiguredJob

type StopReason = Literal["timeout", "interrupt"]


class ResultStore(Protocol):
    """Evaluation results by cache key: a persistent cache, or a dictionary."""

    def get(self, key: str, /) -> EvaluationResult | None: ...

    def __setitem__(self, key: str, result: EvaluationResult, /) -> None: ...


class SearchTimeoutError(Exception):
    """The timeout of the search has expired."""


@dataclass
class JobScheduler:
    """Results are requested by job, so the order in which workers finish has no effect."""

    executor: Executor[Evaluator]
    cache: ResultStore = field(default_factory=dict[str, EvaluationResult])
    key_prefix: str = ""  # distinguishes the results of nested searches
    stop_reason: StopReason | None = field(default=None, init=False)

    _timeout: float = field(default=inf, init=False)
    _deadline: float = field(default=inf, init=False)
    _running_jobs: dict[str, EvaluationJob] = field(default_factory=dict, init=False)
    _results: dict[str, EvaluationResult] = field(default_factory=dict, init=False)
    _call_results: dict[str, object] = field(default_factory=dict, init=False)
    _call_count: int = field(default=0, init=False)
    _working_components: set[str] = field(default_factory=set, init=False)
    _max_job_seconds: float = field(default=0.0, init=False)
    # By `id(job)`. Storing the job prevents the reuse of its ID.
    _cache_keys: dict[int, tuple[EvaluationJob, str]] = field(default_factory=dict, init=False)

    @contextmanager
    def limit_time(self, timeout: float | None) -> Iterator[None]:
        """Exit the block after `timeout` seconds or on Ctrl-C, and set `stop_reason`."""
        self._timeout = inf if timeout is None else timeout
        self._deadline = time.monotonic() + self._timeout
        try:
            yield
        except (SearchTimeoutError, KeyboardInterrupt) as error:
            self.stop_reason = "timeout" if isinstance(error, SearchTimeoutError) else "interrupt"
            self.executor.cancel_all()
            self._running_jobs.clear()
        finally:
            self._timeout = self._deadline = inf

    def submit_job(self, job: EvaluationJob) -> None:
        """Start `job`, unless it is cached, running or finished.

        After the deadline, any job but a new cached one raises `SearchTimeoutError`.
        """
        key = self._get_cache_key(job)
        is_new = key not in self._results and key not in self._running_jobs
        if is_new and (cached_result := self.cache.get(key)):
            self._record_result(key, job, cached_result)
        elif time.monotonic() >= self._deadline:
            raise SearchTimeoutError
        elif is_new:
            self._running_jobs[key] = job
            affinity = (job.stage, *job.folds) if len(job.folds) == 1 else None
            self.executor.submit(key, ConfiguredJob(job), affinity)

    def get_finished_result(self, job: EvaluationJob) -> EvaluationResult | None:
        return self._results.get(self._get_cache_key(job))

    def wait_for_result(self, job: EvaluationJob) -> EvaluationResult:
        key, last_result_time = self._get_cache_key(job), time.monotonic()
        if key not in self._results:
            self.submit_job(job)
        while key not in self._results:
            now, job_timeout = time.monotonic(), self._compute_job_timeout()
            job_deadline = last_result_time + job_timeout
            if now >= self._deadline:
                raise SearchTimeoutError
            if now >= job_deadline:
                self._cancel_timed_out_job(job, job_timeout)
            elif self._collect_results(min(self._deadline, job_deadline) - now):
                last_result_time = time.monotonic()
        return self._results[key]

    def submit_call[Result](
        self, function: Callable[[Evaluator], Result], affinity: Hashable = None
    ) -> Callable[[], Result | WorkerDied]:
        """Start an uncached job, and return a function that waits for its result."""
        key = f"call-{self._call_count}"
        self._call_count += 1
        self.executor.submit(key, ConfiguredJob(function), affinity)

        def wait_for_call() -> Result | WorkerDied:
            while key not in self._call_results:
                self._collect_results(inf)
            return cast("Result | WorkerDied", self._call_results[key])

        return wait_for_call

    def _describe_lost_job(self, job: EvaluationJob, reason: str) -> EvaluationResult:
        """Return the failure of a job that hung or whose worker died.

        It is attributed to the sampler, unless only the sampler has succeeded before.
        """
        candidate = job.candidate
        only_sampler_works = (
            candidate.sampler in self._working_components
            and candidate.classifier not in self._working_components
        )
        classifier_failed = only_sampler_works or not candidate.resamples
        return EvaluationResult(
            "inapplicable",
            reason=reason,
            failed_component=candidate.classifier if classifier_failed else candidate.sampler,
            is_transient=True,
        )

    def _collect_results(self, timeout: float) -> bool:
        """Return whether any job finished within `timeout` seconds."""
        results = self.executor.collect_results(None if timeout == inf else timeout)
        for key, result in results.items():
            if (job := self._running_jobs.pop(key, None)) is None:
                self._call_results[key] = result
                continue
            if isinstance(result, WorkerDied):
                result = self._describe_lost_job(job, result.reason)
            assert isinstance(result, EvaluationResult)
            if not result.is_transient:
                self.cache[key] = result
            self._record_result(key, job, result)
        return bool(results)

    def _record_result(self, key: str, job: EvaluationJob, result: EvaluationResult) -> None:
        self._results[key] = result
        self._max_job_seconds = max(self._max_job_seconds, result.seconds)
        if not result.failed_component:
            self._working_components |= {job.candidate.sampler, job.candidate.classifier}

    def _compute_job_timeout(self) -> float:
        """Return how long one job may block the search. It is finite only under a timeout."""
        if self._timeout == inf or not self._max_job_seconds:
            return inf
        return min(max(10 * self._max_job_seconds, self._timeout / 4), self._timeout / 2)

    def _cancel_timed_out_job(self, job: EvaluationJob, job_timeout: float) -> None:
        """Cancel `job`, and all running jobs that use its failed component."""
        reason = f"Timed out after {job_timeout:.3g} seconds"
        result = replace(self._describe_lost_job(job, reason), timed_out=True)
        for key, running_job in list(self._running_jobs.items()):
            candidate = running_job.candidate
            if result.failed_component in (candidate.sampler, candidate.classifier):
                self.executor.cancel(key)
                self._record_result(key, self._running_jobs.pop(key), result)

    def _get_cache_key(self, job: EvaluationJob) -> str:
        """Return the key of `job`, which is computed once in case a parameter is mutated."""
        if id(job) not in self._cache_keys:
            digest = hashlib.sha256(format_stable_repr(job).encode()).hexdigest()
            self._cache_keys[id(job)] = job, f"{self.key_prefix}{job.stage}-{digest[:16]}"
        _, key = self._cache_keys[id(job)]
        return key
