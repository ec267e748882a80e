"""Time ksigma beside its peers in one run, and print one line per comparison."""

import os
import sys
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
