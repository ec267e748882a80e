"""The closed form at a few neurons, for many scenes, contrasts and parameters at once.

Stimuli and attention fields are sums of separable terms, and the pools are separable. With no
exponent, S is also linear in the contrasts c::

    S(θ, x) = Σ_stimulus c · Σ_term  pool(A_θ · D_θ)(θ) · pool(A_x · D_x)(x)

so a curve costs a few one-dimensional sums, and never a sheet for each of its points. If the
stimuli differ along only one axis, D is one separable term and so is Dⁿ. Any other scene with an
exponent needs its whole sheet.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Literal, get_args

import numpy as np

from ksigma.arrays import Floats, Ints
from ksigma.circuits.attention.grid import Axis, Grid
from ksigma.circuits.attention.normalization import OVERFLOW, Normalization, divide, excite
from ksigma.circuits.attention.profiles import EXPONENT, GAIN, MIXTURE, OWN, pool, profile, renew
from ksigma.circuits.attention.scene import Scene
from ksigma.errors import InputError
from ksigma.fast.kernels import kernel

SceneParameter = Literal[
    "attention_feature_width",
    "attention_width",
    "stimulation_feature_width",
    "stimulation_width",
    "suppression_feature_width",
    "suppression_width",
    "attention_gain",
    "exponent",
    "modulated_baseline",
    "sigma",
    "unmodulated_baseline",
]
PARAMETERS: tuple[str, ...] = get_args(SceneParameter)
_GAIN, _EXPONENT, _BASELINE, _SIGMA, _RESTING = range(6, 11)  # after each width over θ and x

FIELD_PARAMETERS = {
    "attention_gain": "peak",
    "attention_feature_width": "feature_width",
    "attention_width": "width",
}
"""The parameters that belong to the attention fields, and what an `Attention` calls them."""

# The axes, the sites along each, each scene's shapes, and each condition's scene and source levels.
_Layout = tuple[tuple[Axis, Axis], tuple[Floats, Floats], Floats, Ints, Floats]
_EVERYWHERE, _NOWHERE = (0.0, math.inf), (1e30, 1.0)  # centres and widths of Gaussians of 1 and 0


def parameters_of(model: Normalization) -> dict[str, float]:
    """The value of each of `PARAMETERS`, in that order."""
    narrow, wide = model.stimulation, model.suppression
    widths = narrow.feature, narrow.space, wide.feature, wide.space
    constants = model.exponent, model.modulated_baseline, model.sigma, model.unmodulated_baseline
    return dict(zip(PARAMETERS, (OWN, OWN, *widths, OWN, *constants), strict=True))


def with_parameters(scene: Scene, values: Mapping[str, float]) -> Scene:
    """The scene with some of `PARAMETERS` changed; those of attention, in every field."""
    now = parameters_of(scene.model) | dict(values)
    fields = {key: now[name] for name, key in FIELD_PARAMETERS.items() if now[name] != OWN}
    pools = {
        name: {"space": now[f"{name}_width"], "feature": now[f"{name}_feature_width"]}
        for name in ("stimulation", "suppression")
    }
    model = pools | {name: now[name] for name in PARAMETERS[_EXPONENT:]}
    attention = [each.replace(**fields) for each in scene.attention]
    return scene.replace(attention=attention, model=scene.model.replace(**model))


class SceneBatch:
    """Many conditions, each of which is a scene at some contrasts.

    Parameters
    ----------
    scenes, grid
        The stimuli and attention fields, and their sheet. No scene's own model or grid is read.
    theta, x
        The features and the places of the recorded neurons, as [scene, site].
    scene
        Which scene each condition shows.
    contrasts
        As [condition, stimulus], with zeros where a scene has fewer stimuli than another.
    strengths
        What multiplies each field's A − 1, as [condition, field].
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        grid: Grid,
        theta: Floats,
        x: Floats,
        scene: Ints,
        contrasts: Floats,
        strengths: Floats | float = 1.0,
    ) -> None:
        stimuli, fields = contrasts.shape[1], max(len(each.attention) for each in scenes)
        sources, sites = stimuli + 1 + fields, max(theta.shape[1], x.shape[1])
        shapes = np.array([_shapes(each, stimuli, fields) for each in scenes], np.float64)
        shapes, levels = shapes.reshape(-1, 2, sources, 4), np.empty((len(scene), sources))
        levels[:, :stimuli], levels[:, stimuli], levels[:, stimuli + 1 :] = contrasts, 1, strengths
        self._shape, self._stimuli = (len(scene), theta.shape[1], x.shape[1]), stimuli
        self._layout = (grid.theta, grid.x), (theta, x), shapes, scene, levels
        self._kept = (
            np.empty((len(scenes), 2, sites, sources)),
            np.empty((len(scenes), 2, sites, stimuli + 1, 1 + fields)),
            np.zeros((2 * len(scenes), MIXTURE + stimuli)),
            np.empty((2, sources + 2, 2 * max(grid.features, grid.positions))),
            np.zeros((2, sources + 1, 6)),
        )

    def stages(self, values: Floats, index: Ints) -> Floats:
        """D, A, S and R as [stage, trial, condition, theta, x].

        In each trial and condition, `PARAMETERS` are ``values[trial, index[condition]]``.
        """
        stages = np.empty((4, len(values), *self._shape))
        if not _respond(stages, values, index, self._layout, self._kept):
            # NumPy raises to a power several times as fast as numba does.
            n, _, sigma, resting = values[:, index.T[_EXPONENT:], None, None].swapaxes(0, 1)
            if sheets := np.argwhere(np.isnan(stages[2, :, :, 0, 0])).tolist():
                pooled = _sheet_pooler(self._layout, self._stimuli)
                for trial, cell in sheets:
                    now = values[trial, index[cell, :_SIGMA]].tolist()
                    stages[2, trial, cell] = pooled(cell, *now)
            excitation = excite(np.maximum(stages[0], 0), stages[1], n)
            stages[3] = divide(excitation, stages[2], sigma**n, resting)
        return stages


def _sheet_pooler(layout: _Layout, stimuli: int) -> Callable[..., Floats]:
    """S of a condition in which nothing separates, from its number and the parameters before σ."""
    axes, sites, shapes, scenes, levels = layout
    weights = cache(Axis.weights)

    @cache
    def profiles(axis: Axis, packed: bytes, *given: float) -> Floats:
        sources, now = np.frombuffer(bytearray(packed)).reshape(-1, 4), np.array(given)
        rows = np.empty((len(sources), axis.count))
        for k in range(len(rows)):
            profile(rows[k], axis.start, axis, sources[k], k - stimuli, now)
        return rows

    @cache
    def pooled(cell: int, *now: float) -> Floats:
        over, pools, scene = [], [], scenes[cell]
        for k, axis in enumerate(axes):
            widths = now[k:_GAIN:2]
            over.append(profiles(axis, shapes[scene, k].tobytes(), *widths, now[_GAIN]))
            pools.append(weights(axis, tuple(sites[k][scene].tolist()), widths[-1]))
        terms = levels[cell] * over[0].T
        gain = terms[:, stimuli:] @ over[1][stimuli:]
        terms[:, stimuli] = now[_BASELINE]
        drive = terms[:, : stimuli + 1] @ over[1][: stimuli + 1]
        excitation = excite(np.maximum(drive, 0, out=drive), gain, now[_EXPONENT])
        return np.asarray(np.maximum(pools[0] @ excitation @ pools[1].T, 0))

    return pooled


def _shapes(scene: Scene, stimuli: int, fields: int) -> list[float]:
    """The shapes of the sources along θ and then along x, filled up to so many of each kind."""
    theta: list[float] = []
    x: list[float] = []
    for s in scene.stimuli + scene.stimuli[:1] * (stimuli - len(scene.stimuli)):
        theta += s.theta, s.feature_width, s.wrap, 1.0
        x += s.x, s.width, False, 1.0
    theta += *_EVERYWHERE, False, 1.0
    x += *_EVERYWHERE, False, 1.0
    for a in scene.attention:
        cross = a.shape == "cross"
        theta += *(_EVERYWHERE if a.theta is None else (a.theta, a.feature_width)), cross, a.peak
        x += *(_EVERYWHERE if a.x is None else (a.x, a.width)), cross, a.peak
    absent = [*_NOWHERE, False, 1.0] * (fields - len(scene.attention))
    return theta + absent + x + absent


@kernel
def _respond(
    stages: Floats, values: Floats, index: Ints, layout: _Layout, kept: tuple[Floats, ...]
) -> bool:
    """Fill `stages`, and say whether every n is 1. If not, R is left, and S is NaN for a sheet."""
    axes, sites, shapes, scenes, levels = layout
    at, sums, sum_keys, rows, row_keys = kept
    stimuli, finished = sums.shape[3] - 1, True
    now, settings = np.empty(index.shape[1]), np.empty(MIXTURE + stimuli)
    for trial in range(len(values)):
        for cell in range(len(scenes)):
            for k in range(len(now)):
                now[k] = values[trial, index[cell, k]]
            scene, n, baseline = scenes[cell], now[_EXPONENT], now[_BASELINE]
            total, differ = 0.0, (False, False)
            for k in range(0 if n == 1 else stimuli):
                total += levels[cell, k]
                for part in range(3):
                    differ = (
                        differ[0] or shapes[scene, 0, k, part] != shapes[scene, 0, 0, part],
                        differ[1] or shapes[scene, 1, k, part] != shapes[scene, 1, 0, part],
                    )
            sheet = n != 1 and (baseline != 0 or (differ[0] and differ[1]))
            factored, finished = n != 1 and not sheet, finished and n == 1

            for axis in range(2):
                for k in range(GAIN):
                    settings[k] = now[2 * k + axis]
                settings[GAIN], settings[EXPONENT] = now[_GAIN], n if factored else 1.0
                # The total contrast factors out of Dⁿ, so one mixture of stimuli needs one sum.
                mixed = factored and total > 0 and differ[axis]
                for k in range(stimuli):
                    settings[MIXTURE + k] = levels[cell, k] / total if mixed else k == 0
                if renew(sum_keys, 2 * scene + axis, settings):
                    own = at[scene, axis], sums[scene, axis], rows[axis], row_keys[axis]
                    pool(axes[axis], sites[axis][scene], shapes[scene, axis], settings, own)

            power = total**n if factored else 0.0
            for i in range(stages.shape[3]):
                for j in range(stages.shape[4]):
                    drive, gain, suppression = baseline, 0.0, 0.0
                    for k in range(stimuli):
                        drive += levels[cell, k] * at[scene, 0, i, k] * at[scene, 1, j, k]
                    for term in range(sums.shape[4]):
                        k, strength = stimuli + term, levels[cell, stimuli + term]
                        gain += strength * at[scene, 0, i, k] * at[scene, 1, j, k]
                        for k in range(1 if factored else stimuli + 1):
                            c = levels[cell, k] if k < stimuli else baseline
                            pooled = sums[scene, 0, i, k, term] * sums[scene, 1, j, k, term]
                            suppression += strength * (power if factored else c) * pooled
                    # Rounding, or a search past the end of a range, can take a sum below 0.
                    gain, suppression = max(gain, 0.0), max(suppression, 0.0)
                    excitation = gain * max(drive, 0.0)
                    if not excitation + suppression < np.inf:
                        raise InputError(OVERFLOW)
                    response = excitation / (suppression + now[_SIGMA]) + now[_RESTING]
                    stages[0, trial, cell, i, j] = drive
                    stages[1, trial, cell, i, j] = gain
                    stages[2, trial, cell, i, j] = np.nan if sheet else suppression
                    stages[3, trial, cell, i, j] = response
    return finished
