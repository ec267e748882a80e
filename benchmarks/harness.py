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


# Linux starts a child's peak memory at its parent's, so a small process stands in between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def time_command(*arguments, environment=None):
    """Run Python on these arguments: its seconds, and the peak megabytes of its largest process."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    seconds, memory = subprocess.check_output(command, env=os.environ | (environment or {})).split()
    return float(seconds), float(memory)


def time_ksigma(*arguments, out=None, environment=None):
    """`time_command` of a ksigma command, into a scratch folder unless `out` is given."""
    with tempfile.TemporaryDirectory() as scratch:
        return time_command(
            "-m", "ksigma", *arguments, "--out", out or scratch, environment=environment
        )
