"""The heading and the meaning of each column in the report of ``ksigma spikes``."""

from collections.abc import Sequence

from ksigma.runner.rows import Row
from ksigma.studies.terms import TERMS
from ksigma.words import bracketed

_COLUMNS: dict[str, tuple[str, str]] = {
    "data": ("data", ""),
    "unit": ("neuron", ""),
    "spikes": ("spikes", ""),
    "condition": ("condition", ""),
    "trials": ("trials", ""),
    "rate": ("rate (Hz)", ""),
    "mean": ("mean response", ""),
    "sigma": ("σ", TERMS["σ"]),
    "theta": ("θ", TERMS["θ"]),
    "salient_fraction": ("salient share", TERMS["salient share"]),
    "sparseness": (
        "sparseness",
        "0 if all the responses are equal, and 1 if only one is above zero.",
    ),
    "population_sparseness": (
        "population sparseness",
        "The sparseness across neurons at one moment; the median over moments.",
    ),
    "kurtosis": ("kurtosis", TERMS["kurtosis"]),
    "heavy_tailed": ("heavy-tailed", "Whether the whole interval for ξ is above 0."),
    "tail_index": ("ξ", f"The tail index. {TERMS['tail index ξ']} Brackets hold a 95% interval."),
    "unscaled_tail_index": ("ξ, unscaled", "The tail index with the neurons pooled as they are."),
    "shuffled_tail_index": ("ξ, shuffled", ""),
    "poisson_tail_index": ("ξ, Poisson", ""),
    "power_law": ("power law", "The outcome of the test that the tail is a power law."),
    "l2_over_sigma": ("L2/σ", TERMS["L2/σ"]),
    "lambert_over_sigma": (
        "Lambert L2/σ",
        "The same crossing as the Lambert W function predicts it, from a power law fitted between "
        "σ and 5σ.",
    ),
    "branching_ratio": (
        "m",
        "The branching ratio, with its 95% interval. It is given as 0, with an interval of "
        "0 to 1, where the record is too short or too weakly correlated for a fit.",
    ),
    "amplitude": ("b", "The height of the fitted curve. It falls as fewer neurons are recorded."),
    "one_step_slope": (
        "one-step slope",
        "The slope at a lag of one bin. It equals m only if every neuron is recorded.",
    ),
    "misfit": (
        "misfit",
        "The share of the slopes, out to four times the fitted lags, that the curve misses beyond "
        "noise.",
    ),
    "bin_ms": ("bin (ms)", ""),
    "avalanches": ("avalanches", ""),
    "mean_size": ("mean size", ""),
    "largest_size": ("largest size", ""),
    "size_power_law": ("sizes: power law", "The outcome of the test that the tail is a power law."),
    "duration_power_law": ("durations: power law", ""),
    "size_exponent": ("size exponent", "A critical branching process has 1.5."),
    "duration_exponent": ("duration exponent", "A critical branching process has 2."),
    "gamma": (
        "fitted γ",
        "The power to which mean size grows with duration. Unrelated spikes give 1, and a "
        "critical branching process gives 2.",
    ),
    "gamma_predicted": ("predicted γ", "(duration exponent − 1) / (size exponent − 1)."),
}


def table_of(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """These columns of the rows, under their headings."""
    return [{_COLUMNS[name][0]: _entry(row, name) for name in names} for row in rows]


def _entry(row: Row, name: str) -> object:
    """A value, with its interval if the row has one."""
    stem, digits = ("branching", 3) if name == "branching_ratio" else (name, 2)
    if name not in ("branching_ratio", "tail_index") or f"{stem}_low" not in row:
        return row.get(name)
    return bracketed(row[name], row[f"{stem}_low"], row[f"{stem}_high"], f".{digits}f")


def terms_of(names: Sequence[str]) -> dict[str, str]:
    """The meaning of each of these columns that needs one, by its heading."""
    return {heading: meaning for heading, meaning in map(_COLUMNS.__getitem__, names) if meaning}
