"""The threshold explorer and the blind page: an image's pixels above a threshold, in a browser.

`explorer_view` and `trial_view` make one image's small payload, in a worker. `explorer_section`
puts views in a report, beside their histograms and the circuits' maps. `blind_page` makes a page
of its own, on which an observer chooses thresholds with no marks and saves them as CSV.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ksigma.analysis.saliency.published import PERCENTILES
from ksigma.analysis.saliency.threshold import Saliency, overlap
from ksigma.arrays import Floats, Mask
from ksigma.errors import InputError
from ksigma.runner.figures import encoded
from ksigma.runner.report import Link, Section, render_template
from ksigma.studies.terms import TERMS, defined

View = dict[str, Any]
"""One image as the page's script takes it."""

_PAGES = Path(__file__).parents[1] / "templates"
MAX_BLIND_IMAGES = 500
_STEPS = 160  # about 4% apart in a photograph
_LOWEST = 0.04  # the slider's lower end, in units of σ


class Outcome(Protocol):
    """What the explorer reads of a circuit's result."""

    @property
    def status(self) -> str:
        """Why there is no θ, if there is none."""

    @property
    def theta(self) -> float | None:
        """The circuit's threshold."""

    @property
    def salient(self) -> Mask | None:
        """Where its detectors fired."""


@dataclass(frozen=True)
class _Sample:
    """An even sample of a map's pixels. Unlike an average, it keeps the meaning of a threshold."""

    index: tuple[NDArray[np.intp], ...]
    shape: tuple[int, int]

    @classmethod
    def of(cls, label: str, responses: Floats, longest: int) -> "_Sample":
        if responses.ndim != 2:
            raise InputError(f"{label}: the explorer shows 2-D maps, not shape {responses.shape}")
        scale = min(longest / max(responses.shape), 1)
        height, width = (max(round(n * scale), 1) for n in responses.shape)
        rows, columns = (
            (2 * np.arange(shown) + 1) * n // (2 * shown)
            for shown, n in zip((height, width), responses.shape, strict=True)
        )
        return cls(np.ix_(rows, columns), (height, width))


def explorer_view(
    label: str,
    image: Floats | None,
    responses: Floats,
    theory: Saliency,
    circuits: Mapping[str, Outcome] | None = None,
    *,
    longest: int = 520,
) -> View:
    """Pack a 2-D map of responses, with its image if it has one, its theory and its circuits.

    L1, L2 and every θ are steps of the slider, so that it lands on them exactly. A map with a
    side past `longest` is shown by a sample, but is compared with the circuits' maps whole.
    """
    sample, circuits = _Sample.of(label, responses, longest), circuits or {}
    crossings = theory.empirical or theory.lambert
    named = {"L1": crossings and crossings.l1, "L2": crossings and crossings.l2, "θ": theory.theta}
    marks = [(name, float(level)) for name, level in named.items() if level]
    exact = [level for _, level in marks] + [c.theta for c in circuits.values() if c.theta]
    histogram, salient = theory.histogram, theory.salient(responses)
    bins = np.column_stack([histogram.centres / theory.sigma, histogram.density * theory.sigma])
    return _picture(label, image, responses, theory.sigma, exact, sample) | {
        "sampled": sample.shape != responses.shape,
        "bins": np.log10(bins[histogram.counts > 0]).round(3).tolist(),
        "mass": theory.baseline_mass,
        "theta": theory.theta,
        "marks": marks,
        "circuits": [_circuit(name, one, salient, sample) for name, one in circuits.items()],
    }


def trial_view(
    label: str,
    image: Floats | None,
    responses: Floats,
    sigma: float,
    *,
    counted: Floats | None = None,
    longest: int = 800,
) -> View:
    """Pack a map for the blind page, which is given nothing of the theory.

    The percentiles are of the `counted` responses, if a margin is left out of the picture. The
    three maps are offered only if they differ, as they do not in a sparse map.
    """
    sample = _Sample.of(label, responses, longest)
    sizes = np.abs(responses if counted is None else counted)
    cuts = np.percentile(sizes.astype(np.float64, copy=False), PERCENTILES)
    offered = cuts.tolist() if np.diff(cuts, prepend=0).all() else []
    return _picture(label, image, responses, sigma, offered, sample) | {"offered": offered}


def explorer_section(views: Sequence[View]) -> Section:
    """The explorer as a section of a report."""
    text = (
        "Move the slider, with the mouse or the arrow keys, to see the pixels whose response "
        "exceeds a threshold. The buttons go to the levels that are marked on the histogram."
    )
    terms = defined("σ", "θ") | {
        "L1, L2": "Where the histogram falls below the Gaussian of the same σ, and where it rises "
        "above it again. Responses beyond L2 are more common than the Gaussian predicts.",
    }
    if any(view["circuits"] for view in views):
        text += " Below are the circuits' own salient maps, each laid over the formula's."
        terms["overlap"] = TERMS["overlap"] + (
            " Here it is taken over all pixels. A circuit with fewer detectors than pixels draws a "
            "coarser map, so its overlap is lower here than in the table."
        )
    html = render_template(_PAGES / "explorer.html", views=views)
    return Section("Threshold explorer", text, html=html, terms=terms)


def blind_page(views: Sequence[View]) -> str:
    """A whole page that collects an observer's thresholds, for ``ksigma observers`` to read."""
    if not 1 <= len(views) <= MAX_BLIND_IMAGES:
        raise InputError(f"a blind page takes 1 to {MAX_BLIND_IMAGES} images, not {len(views)}")
    shown = json.dumps([(view["label"], view["levels"]) for view in views])
    key = hashlib.sha256(shown.encode()).hexdigest()[:16]  # under which a browser keeps answers
    return render_template(_PAGES / "blind.html", views=views, key=key, percentiles=PERCENTILES)


def blind_section(shown: int, measured: int) -> Section:
    """The report's note on ``blind.html``, which shows `shown` of the `measured` inputs."""
    text = (
        f"The blind page shows {shown} of the {measured} measured inputs in random order, with no "
        "marks or numbers. An observer either moves a slider or, as in the paper, chooses one of "
        "three maps, cut at the 85th, 90th and 95th percentile of the responses.\n\n"
        "Send `blind.html` alone to people who have not seen this report, and tell them which "
        "task to do. Then run `ksigma observers` on this folder and the CSV files that they save."
    )
    return Section("Blind page", text, links=[Link("Open the blind page", "blind.html")])


def _picture(
    label: str,
    image: Floats | None,
    responses: Floats,
    sigma: float,
    exact: Iterable[float],
    sample: _Sample,
) -> View:
    highest = max(float(responses.max()), -float(responses.min()))
    levels = np.union1d(np.geomspace(_LOWEST * sigma, highest, _STEPS), list(exact))
    # A pixel's rank is the number of levels that it exceeds.
    ranks = np.searchsorted(levels, np.abs(responses[sample.index]))
    return {
        "label": label,
        "sigma": sigma,
        "height": sample.shape[0],
        "width": sample.shape[1],
        "levels": levels.tolist(),
        "ranks": _pack(ranks),
        "photograph": None if image is None else _text(_jpeg(image, sample.shape)),
    }


def _circuit(name: str, outcome: Outcome, theory: Mask, sample: _Sample) -> dict[str, Any]:
    about = {
        "name": name,
        "status": outcome.status,
        "theta": outcome.theta and float(outcome.theta),
    }
    if outcome.salient is None:
        return about
    own = outcome.salient
    return about | {
        "overlap": overlap(theory, own),
        "extra": int(np.count_nonzero(own & ~theory)),
        "missed": int(np.count_nonzero(theory & ~own)),
        "kinds": _pack(theory[sample.index] + 2 * own[sample.index]),
    }


def _pack(values: NDArray[Any]) -> str:
    """A byte for each pixel. Rows differ little, so their differences compress well."""
    changes = np.diff(values, axis=0, prepend=0).astype(np.uint8)
    return _text(zlib.compress(changes.tobytes(), 1))


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _jpeg(image: Floats, shape: tuple[int, int]) -> bytes:
    from PIL import Image

    low, high = min(image.min(), 0), image.max()
    pixels = ((image - low) * (255 / (high - low or 1))).astype(np.uint8)
    return encoded(np.asarray(Image.fromarray(pixels).resize(shape[::-1])), "jpeg", quality=80)
