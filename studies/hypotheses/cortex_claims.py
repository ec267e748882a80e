"""The claims that ordinary excitatory and inhibitory neurons compute θ = kσ, and attention."""

from __future__ import annotations

import numpy as np

from ksigma.analysis.saliency.threshold import measure_sigma, overlap
from ksigma.circuits.attention.cortical import CorticalNormalization
from ksigma.circuits.attention.probe import probe
from ksigma.circuits.attention.published import RECORDED, away_and_attended, two_sides
from ksigma.circuits.threshold.cortical import CorticalCircuit
from ksigma.circuits.threshold.cortical_calibration import SIGMAS
from ksigma.circuits.threshold.cortical_wiring import Mechanism
from ksigma.io.sources import Source
from ksigma.runner.rows import Row
from ksigma.studies.hypotheses.circuit_claims import PROPOSED
from ksigma.studies.hypotheses.data import Columns, StudyData
from ksigma.studies.hypotheses.hypothesis import Evidence, hypothesis
from ksigma.studies.hypotheses.settings import StudySettings

MECHANISMS: tuple[Mechanism, ...] = ("square", "root", "gain")

_REYNOLDS = "ksigma's circuit, for the model of Reynolds & Heeger (2009)"
_CONTRASTS = np.geomspace(2e-4, 2e-2, 4)  # two decades around half of the highest response
_FIELDS = {"large": 30.0, "small": 3.0}
_SMALL_SHEET = 2000  # detectors; they feed nothing back, so fewer only make θ a little coarser


def measure_threshold(settings: StudySettings, source: Source) -> Row:
    """The cortical θ and salient map of one image, scaled to a random σ in the circuit's range."""
    seed = source.seed(settings.seed)
    sigma = float(np.exp(np.random.default_rng(seed).uniform(*np.log(SIGMAS))))
    energy = np.abs(settings.responses(source))
    energy = energy * (sigma / measure_sigma(energy))
    result = CorticalCircuit().run(energy, k=settings.k, seed=seed, target=settings.target)
    truth = result.on_sheet(energy) > settings.k * sigma
    return {
        "source": source.label,
        "sigma": sigma,
        "estimate": result.estimate,
        "overlap": overlap(result.on_sheet(result.detected), truth),
    }


def measure_removals(settings: StudySettings, source: Source) -> Row:
    """The worse error of log θ at a low and a high σ, intact and without each mechanism."""
    energy = np.abs(settings.responses(source))
    energy, seed = energy / measure_sigma(energy), source.seed(settings.seed)
    row: Row = {"source": source.label}
    for removed in (None, *MECHANISMS):
        circuit = CorticalCircuit(sheet=_SMALL_SHEET, without=(removed,) if removed else ())
        ratios = [
            circuit.run(energy * sigma, k=settings.k, seed=seed, target=settings.target).estimate
            / sigma
            for sigma in (0.008, 0.2)
        ]
        row[removed or "intact"] = float(np.abs(np.log(np.maximum(ratios, 1e-3))).max())
    return row


def measure_attention(settings: StudySettings, index: int) -> Row:
    """For one wiring, the worst error of the contrast responses, and the response gain."""
    seed = settings.seed + index
    circuit = CorticalNormalization(seed=seed, wiring_seed=seed, target=settings.target)
    row: Row = {"seed": seed}
    for name, width in _FIELDS.items():
        scenes = away_and_attended(two_sides(5), width).values()
        found, wanted = (
            np.array([respond(scene, x=RECORDED, contrasts=_CONTRASTS) for scene in scenes])
            for respond in (circuit.probe, probe)
        )
        row[f"{name}_error"] = float(np.abs(found - wanted).max() / wanted.max())
        row[f"{name}_gain"] = float(found[1, -1] / found[0, -1] - 1)
    return row


@hypothesis(
    "Ordinary excitatory and inhibitory neurons find θ = kσ, over a hundredfold range of σ",
    source=PROPOSED,
    below=0.05,
)
def cortex_equals_theory(data: StudyData) -> Evidence:
    """Every run counts, whatever its status."""
    table = data.table("cortex", measure_threshold, data.sources)
    estimate, sigma = table["estimate"], table["sigma"]
    return Evidence(
        np.abs(estimate / sigma - 1),
        "relative error of θ",
        controls={"against another image's θ": np.abs(estimate / np.roll(sigma, 1) - 1)},
        note=f"The median overlap with the analytic map is {np.median(table['overlap']):.2f}.",
    )


@hypothesis(
    "The cortical circuit needs each of its square, its root cells and its gain cells",
    source="ksigma's circuit",
    above=0,
    slow=True,
)
def cortex_needs_each_part(data: StudyData) -> Evidence:
    """For each image, the removal that does the least harm is the one that counts."""
    table = data.table("cortex_removals", measure_removals, data.sources)
    harms = {f"without {name}": table[name] - table["intact"] for name in MECHANISMS}
    least = np.min(list(harms.values()), axis=0)
    return Evidence(least, "least rise in the error of log θ", controls=harms)


@hypothesis(
    "Ordinary neurons give the normalization model's contrast responses under attention",
    source=_REYNOLDS,
    below=0.1,
    slow=True,
)
def cortex_normalizes(data: StudyData) -> Evidence:
    """Over two decades of contrast, with a large and a small field, attended and away."""
    table = _attention(data)
    worst = np.maximum(table["large_error"], table["small_error"])
    return Evidence(worst, "worst error as a share of full scale", unit="seeds")


@hypothesis(
    "In ordinary neurons, a small attention field gives more response gain than a large one",
    source=_REYNOLDS,
    above=0,
    slow=True,
)
def cortex_small_field_response_gain(data: StudyData) -> Evidence:
    """Response gain is what attention adds at the highest contrast."""
    table = _attention(data)
    gains = {f"{name} field": table[f"{name}_gain"] for name in _FIELDS}
    difference = gains["small field"] - gains["large field"]
    return Evidence(difference, "difference in response gain", "mean", gains, "seeds")


CLAIMS = (
    cortex_equals_theory,
    cortex_needs_each_part,
    cortex_normalizes,
    cortex_small_field_response_gain,
)


def _attention(data: StudyData) -> Columns:
    return data.table("cortex_attention", measure_attention, range(data.settings.seeds))
