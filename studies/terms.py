"""What the symbols mean, in the one wording that every report gives them."""

TERMS = {
    "σ": "The size of a typical response: by default, the root mean square of all responses.",
    "θ": "The threshold kσ. A response above it is salient.",
    "salient share": "The share of responses above the threshold θ = kσ.",
    "L2": "The level beyond which responses are more common than a Gaussian of the same σ "
    "predicts. It is read from the histogram, or computed with the Lambert W function from a "
    "power law that is fitted between σ and 5σ.",
    "L2/σ": "The level beyond which responses are more common than a Gaussian of the same σ "
    "predicts, in units of σ.",
    "exponent": "The exponent of a power law that is fitted to the responses between σ and 5σ.",
    "tail index ξ": "How slowly the largest tenth of the values falls off; in a small sample, up "
    "to 50 values are taken. It is −0.15 for a half-normal, 0 for an exponential, and above 0 for "
    "a heavy tail.",
    "kurtosis": "The excess kurtosis, which is 0 for a Gaussian and larger for a heavy tail.",
    "overlap": "The pixels that a circuit and the formula both find salient, as a share of those "
    "that either does. It is 1 if the two maps are the same.",
    "loop": "One pass through the lateral connections. Loop 0 has had no lateral input yet.",
}


def defined(*names: str) -> dict[str, str]:
    """These terms with their meanings, for a report's section."""
    return {name: TERMS[name] for name in names}
