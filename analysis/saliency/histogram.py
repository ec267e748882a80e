"""Histograms with logarithmic bins, and where one crosses the Gaussian baseline."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ksigma.analysis.saliency.lambert import Crossings
from ksigma.arrays import Floats, Ints
from ksigma.errors import NoResultError
from ksigma.fast.kernels import kernel, map_parts

# A baseline that expects fewer values than this in a bin says nothing by the bin being empty.
_TELLING_COUNT = 5
_SHIFT = 44  # leaves a float64's exponent and the first eight bits of its mantissa


@dataclass(frozen=True)
class Histogram:
    """`counts` between `edges`, of `total` values, some of which lie below the first edge."""

    edges: Floats
    counts: Ints
    total: int

    @property
    def centres(self) -> Floats:
        """The geometric middle of each bin."""
        return np.asarray(np.sqrt(self.edges[:-1]) * np.sqrt(self.edges[1:]))

    @property
    def density(self) -> Floats:
        """The share of all values per unit of x."""
        return np.asarray(self.counts / (self.total * np.diff(self.edges)))


def log_histogram(sizes: Floats, low: float, high: float, bins: int, step: float = 0) -> Histogram:
    """Count non-negative float64 values, the largest of which is `high`, from `low` on.

    If they are multiples of a `step`, edges lie midway between those: else bins would alias.
    """
    edges = np.exp(np.linspace(math.log(low), math.log(high), bins + 1))
    edges[0], edges[-1] = low, high
    if step:
        edges = (
            np.unique(np.append(np.floor(edges[:-1] / step), [0, round(high / step)])) + 0.5
        ) * step
    return Histogram(edges, np.sum(map_parts(lambda x: _count(x, edges), sizes), 0), sizes.size)


def lattice_step(sizes: Floats) -> float:
    """The step that all the values are multiples of, as counts and digitized signals are; or 0.

    `tails.grid.find_grid` also finds grids that rounding has blurred, but it needs a sort, which
    would take longer than all the rest of a threshold.
    """
    sample = np.unique(np.append(sizes[:: len(sizes) // 500 + 1], 0))
    step = float(np.diff(sample).min()) if len(sample) > 1 else 0.0
    if step < 1e-5 * sample[-1] or not step:
        return 0.0
    on_lattice = (np.abs(x / step - np.rint(x / step)).max() < 0.01 for x in (sample, sizes))
    return step if all(on_lattice) else 0.0


def _count(values: Floats, edges: Floats) -> Ints:
    """Positive floats order as their bits do, so the top bits index a table of bins."""
    edge_bits = edges.view(np.int64)
    base = (edge_bits[0] >> _SHIFT) - 1
    keys = np.arange(base, (edge_bits[-1] >> _SHIFT) + 1) << _SHIFT
    table = np.searchsorted(edge_bits[:-1], keys, "right").astype(np.uint16)
    upper = np.append(edges[:-1], np.inf)  # bin 0 is below the first edge; the last has its own
    counts = np.zeros((len(edges), 4), np.int64)  # neighbours share a bin: keep their sums apart
    _add_to_bins(values, values.view(np.int64), base, table, upper, counts)
    return np.asarray(counts[1:].sum(1))


@kernel
def _add_to_bins(
    values: Floats, bits: Ints, base: int, table: NDArray[np.uint16], upper: Floats, counts: Ints
) -> None:
    for i in range(len(values)):
        key = (bits[i] >> _SHIFT) - base
        index = np.uint64(table[np.uint64(key if key > 0 else 0)])
        while values[i] >= upper[index]:  # only where an edge splits an entry of the table
            index += np.uint64(1)
        counts[index, np.uint64(i & 3)] += 1


def empirical_crossings(histogram: Histogram, sigma: float, mass: float = 1.0) -> Crossings:
    """Where the histogram dips under the baseline (L1), and last rises above it (L2).

    The baseline is `mass` times the half-normal of scale `sigma`. Each bin's count is set
    against the baseline's, and the log of their ratio is interpolated in log x. A rise counts
    only beyond σ, and only if more values lie past it than the baseline allows by chance;
    otherwise `NoResultError` is raised. L1 is 0 if no lower bin is above the baseline.
    """
    beyond = np.array([math.erfc(edge / sigma / math.sqrt(2)) for edge in histogram.edges])
    beyond *= mass * histogram.total
    expected = np.maximum(-np.diff(beyond), 1e-300)
    telling = np.flatnonzero((histogram.counts > 0) | (expected >= _TELLING_COUNT))
    ratio = np.log(np.maximum(histogram.counts, 0.5) / expected)[telling]
    log_x = np.log(histogram.centres)[telling]

    def crossing(i: int) -> float:
        return math.exp(log_x[i] + (log_x[i + 1] - log_x[i]) * ratio[i] / (ratio[i] - ratio[i + 1]))

    for rise in np.flatnonzero((ratio[:-1] <= 0) & (ratio[1:] > 0))[::-1]:
        start = telling[rise] + 1
        surplus = histogram.counts[start:].sum() - beyond[start]
        if crossing(rise) > sigma and surplus > 4 * math.sqrt(beyond[start]) + 2:
            over = np.flatnonzero(ratio[:rise] > 0)
            if not over.size:
                return Crossings(0.0, crossing(rise))
            deepest = over[0] + np.argmin(ratio[over[0] : rise + 1])  # past any wobble at L1
            return Crossings(crossing(over[over < deepest][-1]), crossing(rise))
    raise NoResultError("no crossing: the histogram's tail does not rise through the baseline")
