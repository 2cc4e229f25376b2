"""Running the command line in its own process group, with a fault injected at an exact point.

A fault is specified as "FAULT EVENT PATTERN N". It is injected just before the Nth time that a file
whose name matches PATTERN is opened for writing (EVENT is "write") or is the destination of a
rename ("replace"). With the event "fork", it is injected as a worker starts.
"""

import errno
import os
import signal
import sys
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

from resample_kit.cli import main


def simulate_full_disk(path):
    """Make every subsequent write to `path` fail with ENOSPC."""
    path.unlink(missing_ok=True)
    path.symlink_to("/dev/full")


def simulate_disk_timeout(path):
    """Fail as a network drive does."""
    raise OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT))


FAULTS = {
    "disk-timeout": simulate_disk_timeout,
    "kill": lambda path: os.kill(os.getpid(), signal.SIGKILL),
    "interrupt": lambda path: os.killpg(os.getpid(), signal.SIGINT),  # a terminal signals the group
    "full-disk": simulate_full_disk,
}


def install_fault(fault, target_event, pattern, occurrence):
    match_counter = count(1)

    def handle_audit_event(event, args):
        if event == "open" and target_event == "write" and args[2] & os.O_WRONLY:
            inject_if_due(Path(str(args[0])))
        elif event == "os.rename" and target_event == "replace":
            inject_if_due(Path(args[1]))

    def inject_if_due(path):
        if fnmatch(path.name, pattern) and next(match_counter) == int(occurrence):
            FAULTS[fault](path)

    if target_event == "fork":
        os.register_at_fork(after_in_parent=lambda: inject_if_due(Path("worker")))
    sys.addaudithook(handle_audit_event)


def run_command(output, arguments, fault, script):
    """Run the command line, or `script` in a new interpreter, with its output sent to `output`."""
    os.setsid()
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    sys.stdout, sys.stderr = (os.fdopen(descriptor, "w", buffering=1) for descriptor in (1, 2))
    os.chdir(Path(__file__).parent)
    if script:
        os.execv(sys.executable, [sys.executable, script, *arguments])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    if fault:
        install_fault(*fault.split())
    sys.argv[1:] = arguments
    main()
