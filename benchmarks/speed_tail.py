"""The xmin search beside `powerlaw` and igraph's C `plfit`, and against a sort at 5 million."""

import contextlib
import io
import tracemalloc
import warnings
from functools import partial

import igraph
import numpy as np
import powerlaw
from harness import best_time, reference_data, report

from ksigma.analysis import fit_power_law
from ksigma.circuits import orientation_energy
from ksigma.stimuli import read_image


def with_powerlaw(values):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        return powerlaw.Fit(values, verbose=0, parameter_ranges={"alpha": [1, None]}).xmin


def igraph_seconds(values):
    """It always refits 0.25 / precision² resamples: ask for one, and halve the time."""
    fit = partial(igraph.power_law_fit, values.tolist(), method="continuous", p_precision=0.5)
    return best_time(fit, 1, warm_up=False) / 2


def main():
    rng = np.random.default_rng(0)
    image = read_image(reference_data() / "van_hateren/imk01151.iml")
    energy = np.concatenate([orientation_energy(image**p).ravel() for p in (1, 0.9, 0.8, 0.7)])
    for name, pool in (
        ("energy", rng.permutation(energy)),
        ("Pareto", 1 + rng.pareto(1.5, 5_000_000)),
    ):
        small, medium, large = pool[:10_000], pool[:100_000], pool[:5_000_000]
        ours = [best_time(lambda x=x: fit_power_law(x)) for x in (small, medium, large)]
        peer = best_time(lambda x=small: with_powerlaw(x), 1, warm_up=False)
        report(f"10,000 {name} values", ours[0], {"powerlaw": peer}, target=1000)
        report(f"100,000 {name} values", ours[1], {"igraph": igraph_seconds(medium)}, target=100)
        sort = best_time(lambda x=large: np.sort(x))
        report(f"5 million {name} values", ours[2], {"100 sorts": 100 * sort}, target=1)
        for size in (500_000, 5_000_000):
            tracemalloc.start()
            fit_power_law(pool[:size])
            print(f"  {tracemalloc.get_traced_memory()[1] / size:.0f} bytes a value at {size:,}")
            tracemalloc.stop()


if __name__ == "__main__":
    main()
