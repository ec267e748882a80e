"""One image's thresholds: the work that a worker does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ksigma.analysis.saliency.threshold import Saliency, overlap, saliency_threshold
from ksigma.arrays import Floats
from ksigma.circuits.threshold.cortical import CorticalResult
from ksigma.circuits.threshold.result import CircuitResult
from ksigma.errors import InputError, NoResultError
from ksigma.io.images import grey
from ksigma.io.regions import Region
from ksigma.io.sources import Source
from ksigma.runner.figures import encoded
from ksigma.runner.rows import Row
from ksigma.runner.storage import write_whole
from ksigma.studies.threshold.settings import ThresholdSettings

COLUMNS = (
    *("source", "status", "sigma", "theta", "exponent", "l2_empirical", "l2_lambert"),
    *("sigma_rate", "sigma_spiking", "iou_rate", "iou_spiking"),
    *("theta_rate", "theta_spiking", "k", "salient_fraction", "l1_empirical", "l1_lambert", "note"),
    "skipped",
)
# The first three are empty unless the circuit converged. The last two are never empty.
_OF_EACH_CIRCUIT = ("sigma", "theta", "iou", "end_error", "end_iou")
_MOST_RECORDED = 2_000_000  # responses; an idealized circuit fires over a spike for each

Item = tuple[Source, float]
"""A picture and its k."""


@dataclass(frozen=True)
class Measurement:
    """Everything computed for one source. `responses` are those in `region`, which count."""

    image: Floats | None
    responses: Floats
    region: Region
    theory: Saliency
    circuits: dict[str, CircuitResult]


def observe(settings: ThresholdSettings, source: Source) -> tuple[Floats | None, Floats, Region]:
    """The grey picture if the responses lie over one, the responses that count, and their place."""
    picture = settings.read(source)
    responses, region = settings.respond(picture), picture.region
    if not settings.takes_pictures:
        return None, responses, region
    if region.counted is None and responses.shape != picture.image.shape[:2]:  # a model resized it
        return None, responses, Region(responses.shape)
    return grey(picture.whole), responses, region


def measure(settings: ThresholdSettings, item: Item, *, record: bool = False) -> Measurement:
    """Run the theory and the circuits on one source."""
    source, k = item
    image, responses, region = observe(settings, source)
    theory = saliency_threshold(
        responses, k=k, deviation=settings.deviation, theory=settings.theory
    )
    seed, circuits = source.seed(settings.seed), {}
    for name, circuit in settings.circuits().items():
        keep = record and (name == "cortical" or responses.size <= _MOST_RECORDED)
        circuits[name] = circuit.run(responses, k=k, seed=seed, record=keep, target=settings.target)
    return Measurement(image, responses, region, theory, circuits)


def measure_with_row(
    settings: ThresholdSettings, masks: Path | None, item: Item, *, record: bool = False
) -> tuple[Measurement | None, Row]:
    """`measure`, and the row of ``results.csv``; for an unusable source, None and the reason."""
    source, k = item
    row = empty_row(settings, source)
    try:
        measured = measure(settings, item, record=record)
    except (InputError, NoResultError) as reason:
        return None, row | {"status": str(reason)}
    salient = measured.theory.salient(measured.responses)
    row |= measured.theory.as_row()
    row |= {"k": k, "salient_fraction": np.count_nonzero(salient) / salient.size}
    row |= {"skipped": measured.region.hidden, "note": _note(measured, row["note"])}
    for name, result in measured.circuits.items():
        error = np.nan_to_num(result.estimate) / measured.theory.sigma - 1
        seen = result.on_sheet if isinstance(result, CorticalResult) else np.asarray
        iou = overlap(seen(salient), seen(result.detected))
        values = result.sigma, result.theta, iou if result.converged else None, error, iou
        row |= {f"{kind}_{name}": x for kind, x in zip(_OF_EACH_CIRCUIT, values, strict=True)}
    unsettled = [result.status for result in measured.circuits.values() if not result.converged]
    if masks:
        whole = measured.region.expand(salient)
        rows = whole.reshape(-1, (1, *whole.shape)[-1])
        write_whole(masks / f"{source.label}.png", encoded(rows, "png"))
    return measured, row | {"status": "; ".join(unsettled) or "ok"}


def empty_row(settings: ThresholdSettings, source: Source) -> Row:
    """Every column of ``results.csv``, with nothing measured."""
    own = [f"{kind}_{name}" for name in settings.circuit_names for kind in _OF_EACH_CIRCUIT]
    return dict.fromkeys([*COLUMNS, *own]) | {"source": source.label, "note": ""}


def _note(measured: Measurement, theory: str) -> str:
    """The theory's note, what was left out of the input, and what the circuits sampled."""
    circuits = [f"{n} circuit: {x}" for n, r in measured.circuits.items() for x in r.notes]
    return "; ".join(filter(None, [theory, measured.region.note, *circuits]))
