"""Time ksigma beside its peers in one run, and print one line per comparison."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def reference_data():
    if not os.environ.get("KSIGMA_REFERENCE_DATA"):
        sys.exit("Set KSIGMA_REFERENCE_DATA: see docs/development.md")
    return Path(os.environ["KSIGMA_REFERENCE_DATA"])


def best_time(function, repeats=5, warm_up=True):
    """The shortest of several wall-clock times, in seconds."""
    if warm_up:
        function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def report(work, ours, peers, target):
    """Print our seconds, each peer's, and the ratio to the fastest peer against its target."""
    ratio = min(peers.values()) / ours
    others = ", ".join(f"{name} {_format(seconds)}" for name, seconds in peers.items())
    verdict = "met" if ratio >= target else "MISSED"
    print(f"{work}: ksigma {_format(ours)}; {others}; {ratio:.2f}× (target {target:g}×: {verdict})")
    sys.stdout.flush()


def _format(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def time_command(*arguments, environment=None):
    """Run Python on these arguments: its seconds, and the peak megabytes of its largest process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | (environment or {})
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def time_ksigma(*arguments, out=None, environment=None):
    """`time_command` of a ksigma command, into a scratch folder unless `out` is given."""
    with tempfile.TemporaryDirectory() as scratch:
        return time_command(
            "-m", "ksigma", *arguments, "--out", out or scratch, environment=environment
        )
