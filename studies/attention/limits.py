"""The reduced formulas against the full model, as it goes into the limit of each.

Nothing is fitted: α, β, σ and the pool are read from the full model's drives at unit contrast.
`depth` is how far a scene has gone into the limit, and every error is a share of the peak.
"""

from collections.abc import Iterator

import numpy as np

from ksigma.arrays import Floats
from ksigma.circuits.attention import reduced
from ksigma.circuits.attention.grid import Grid, Pool
from ksigma.circuits.attention.normalization import Normalization
from ksigma.circuits.attention.probe import probe, probe_stages
from ksigma.circuits.attention.published import Curves
from ksigma.circuits.attention.scene import Attention, Scene, Stimulus
from ksigma.studies.attention.panels import Experiment, Panel
from ksigma.studies.attention.regimes import CONTRASTS

Comparison = tuple[str, Floats, Floats]  # the formula's name, the full model, the formula

_GAIN = 2.0


def compare_reduced(depth: float) -> dict[str, tuple[Floats, Floats]]:
    """The full model's curve and the formula's, for each formula."""
    every = (*_contrast_forms(depth), *_tuning_forms(depth), *_pair_forms(depth))
    return {name: (full, formula) for name, full, formula in every}


def _contrast_forms(depth: float) -> Iterator[Comparison]:
    """A centre and two flankers, which shrink with the receptive field and so draw apart."""
    width = 10 / depth
    scene = Scene(
        stimuli=tuple(Stimulus(x=x, width=width) for x in (0, -30, 30)),
        model=Normalization(stimulation=Pool(space=width, feature=60)),
        grid=Grid(x_min=-100, x_max=100, positions=round(200 / width) * 2 + 1),
    )
    unit = probe_stages(scene, x=0, contrasts=[[1, 0, 0], [0, 1, 1]])
    centre, surround = unit.suppressive_drive
    constants = {"alpha": unit.stimulus_drive[0] / centre, "sigma": scene.model.sigma / centre}
    c, beta = CONTRASTS, surround / centre
    yield (
        "surround suppression",
        probe(scene, x=0, contrasts=np.c_[c, np.full((len(c), 2), 0.01)]),
        reduced.surround_suppression(c, 0.01, beta=beta, **constants),
    )
    wide = scene.attend(Attention(x=0, width=20 * depth**0.5, peak=_GAIN))
    yield (
        "contrast gain",
        probe(wide, x=0, contrasts=np.outer(c, [1, 0, 0])),
        reduced.contrast_gain(c, gamma=_GAIN, **constants),
    )
    narrow = scene.attend(Attention(x=0, width=20 / depth**0.3, peak=_GAIN))
    yield (
        "response gain",
        probe(narrow, x=0, contrasts=c),
        reduced.response_gain(c, beta=beta, gamma=_GAIN, **constants),
    )


def _tuning_forms(depth: float) -> Iterator[Comparison]:
    """One stimulus and a population of preferences, under a pool that loses its tuning."""
    model = Normalization(suppression=Pool(space=20, feature=90 * depth))
    scene, theta = Scene(stimuli=(Stimulus(),), model=model), np.linspace(-180, 180, 25)
    pool = float(probe_stages(scene, x=0).suppressive_drive)
    for name, field in (("spatial", Attention(x=0, width=10)), ("feature", Attention(theta=0))):
        full = probe_stages(scene.attend(field), x=0, theta=theta)
        formula = reduced.tuning(
            full.stimulus_drive,
            attention=full.attention_field,
            pool=pool,
            gamma=full.suppressive_drive[12] / pool,
            sigma=model.sigma,
        )
        yield f"{name} attention", full.response, formula


def _pair_forms(depth: float) -> Iterator[Comparison]:
    """A variable and a null stimulus, as tuning narrows and the pool loses its own."""
    width = 60 / depth**0.5
    model = Normalization(
        stimulation=Pool(space=5, feature=width), suppression=Pool(space=20, feature=90 * depth)
    )
    null = Stimulus(x=7, theta=180, wrap=True)
    pairs = [
        Scene(stimuli=(Stimulus(x=-7, theta=theta, wrap=True), null), model=model)
        for theta in np.linspace(0, 3 * width, 7)
    ]
    drive = np.array([probe_stages(s, x=0, contrasts=[[1, 0]]).stimulus_drive[0] for s in pairs])
    pool = float(probe_stages(pairs[0], x=0).suppressive_drive)
    for name, index in (("fixation", None), ("null", 1), ("variable", 0)):
        full = []
        for scene in pairs:
            if index is not None:
                on = scene.stimuli[index]
                scene = scene.attend(
                    Attention(x=on.x, theta=on.theta, width=5, feature_width=width)
                )
            full.append(probe_stages(scene, x=0))
        formula = reduced.tuning(
            drive,
            attention=np.array([each.attention_field for each in full]) if index == 0 else 1.0,
            pool=pool,
            gamma=float(full[0].suppressive_drive) / pool,
            sigma=model.sigma,
        )
        yield f"pair, attend {name}", np.array([each.response for each in full]), formula


def reduced_experiment() -> Experiment:
    """Each formula's error against the depth of its limit."""
    depths = 2.0 ** np.arange(7)
    comparisons = [compare_reduced(depth) for depth in depths]
    errors = {
        name: np.array(
            [np.abs(np.subtract(*c[name])).max() / c[name][0].max() for c in comparisons]
        )
        for name in comparisons[0]
    }
    deepest, styles = {}, {}
    for colour, (name, (full, formula)) in enumerate(list(comparisons[-1].items())[:3]):
        deepest[f"full model: {name}"], styles[f"full model: {name}"] = full / full.max(), "ko"
        deepest[name], styles[name] = formula / full.max(), f"C{colour}-"
    names = list(errors)
    panels = [
        Panel(
            title,
            Curves(depths, {n: errors[n] for n in part}),
            "Depth into the limit",
            "Error / peak",
            "xy",
        )
        for title, part in (("Contrast formulas", names[:3]), ("Tuning formulas", names[3:]))
    ]
    curves = Curves(CONTRASTS, dict(sorted(deepest.items(), key=lambda item: "full" in item[0])))
    return Experiment(
        "The reduced formulas in their limits",
        "Each formula is exact only in a limit: a field that covers the pool, a surround apart "
        "from the centre, or a pool without tuning. No constant is fitted, and the error is the "
        "largest difference from the full model, as a share of its peak.",
        (Panel("Deep in the limit", curves, "Contrast", "Response / peak", "x", styles), *panels),
        {f"error_{n.replace(',', '').replace(' ', '_')}": float(e[-1]) for n, e in errors.items()},
        {
            "error": "That of one formula at the greatest depth.",
            "depth": "The factor by which the widths have moved toward the limit.",
        },
    )
