"""Time and peak memory of subprocesses. Requires Linux and psutil."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

CLI_COMMAND = [sys.executable, "-m", "resample_kit"]
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    cpu_seconds: float
    gigabytes: float  # peak proportional set size of the process tree


def measure_command(*command, timeout=None, track_memory=False):
    """Run `command` and return its `ResourceUsage`. After `timeout` seconds, it is killed."""
    start_time, start_cpu_time, peak_bytes = time.perf_counter(), _get_child_cpu_time(), 0
    with psutil.Popen(list(map(str, command)), **DISCARD_OUTPUT) as process:
        while track_memory and process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in tree))
            time.sleep(0.5)
        try:
            # `wait` polls if it has a timeout, which makes the measurement coarser.
            if exit_code := process.wait(timeout):
                raise SystemExit(f"Command exited with code {exit_code}: {command}")
        except psutil.TimeoutExpired:
            for member in [*process.children(recursive=True), process]:
                member.kill()
    return ResourceUsage(
        time.perf_counter() - start_time, _get_child_cpu_time() - start_cpu_time, peak_bytes / 1e9
    )


def build_tune_command(table_path, *options, program=CLI_COMMAND):
    run_directory = table_path.parent / "run"
    return [*program, "tune", table_path, "--out", run_directory, "--overwrite", *options]


def _get_child_cpu_time():
    times = os.times()
    return times.children_user + times.children_system
