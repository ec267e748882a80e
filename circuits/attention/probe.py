"""The closed form for a scene: whole, or at a few neurons for many contrasts at once.

Stimuli and attention fields are sums of separable terms, and the pools are separable. With no
exponent, E and S are also linear in the contrasts c::

    S(θ, x) = Σ_stimulus c · Σ_term  pool(A_θ · D_θ)(θ) · pool(A_x · D_x)(x)

so a curve costs a few one-dimensional sums, and never a sheet for each of its points.
"""

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats, check_size, finite_array
from ksigma.circuits.attention.normalization import Stages, non_negative, stages_from_drive
from ksigma.circuits.attention.scene import Scene
from ksigma.circuits.attention.sheet import pool_sheet
from ksigma.errors import InputError


def scene_stages(scene: Scene) -> Stages:
    """Every stage of the model over the scene's whole grid, as [feature, space]."""
    theta, x = scene.grid.theta.points, scene.grid.x.points
    return stages_from_drive(
        _sheet(contrast_table(scene, None)[0], scene.drives(theta, x)),
        _sheet(np.ones(1 + len(scene.attention)), scene.gains(theta, x)),
        scene.model,
        lambda values: pool_sheet(values, scene.model.suppression, scene.grid),
    )


def probe(
    scene: Scene, *, x: ArrayLike, theta: ArrayLike = 0.0, contrasts: ArrayLike | None = None
) -> Floats:
    """The steady response of chosen neurons.

    Parameters
    ----------
    scene
        The stimuli, attention fields and pools. Their timing is ignored: all are on.
    x, theta
        The places and preferred features of the neurons: a number or a list each.
    contrasts
        In place of the stimuli's own: a list that all stimuli follow, or [condition, stimulus].

    Returns
    -------
    The response as [condition, theta, x], without each axis that was given as a number or left
    out.

    Examples
    --------
    >>> from ksigma.circuits.attention.scene import Stimulus
    >>> probe(Scene(stimuli=[Stimulus(x=100)]), x=100, contrasts=[1e-3, 1]).round(2)
    array([ 7.17, 18.26])
    """
    return probe_stages(scene, x=x, theta=theta, contrasts=contrasts).response


def probe_stages(
    scene: Scene, *, x: ArrayLike, theta: ArrayLike = 0.0, contrasts: ArrayLike | None = None
) -> Stages:
    """Every stage at chosen neurons. The parameters and shapes are those of `probe`."""
    table = contrast_table(scene, contrasts)
    strengths = np.ones((len(table), 1 + len(scene.attention)))
    stages = _stages(scene, table, strengths, *recording_sites(scene, theta, x))
    return Stages(*(stage.reshape(probe_shape(theta, x, contrasts)) for stage in stages))


def probe_course(scene: Scene, time: Floats, *, x: ArrayLike, theta: ArrayLike = 0.0) -> Floats:
    """The response of a model with no delay, as [time, theta, x]: what a circuit chases."""
    courses, moment = np.unique(scene.courses(time), axis=0, return_inverse=True)
    shown, attended = np.split(courses, [len(scene.stimuli)], axis=1)
    table, strengths = shown * contrast_table(scene, None), np.c_[np.ones(len(shown)), attended]
    response = _stages(scene, table, strengths, *recording_sites(scene, theta, x))[-1]
    return response[moment].reshape(probe_shape(theta, x, time))


def probe_shape(theta: ArrayLike, x: ArrayLike, contrasts: ArrayLike | None) -> tuple[int, ...]:
    """[condition, theta, x], without each axis that was given as a number or left out."""
    return (() if contrasts is None else np.shape(contrasts)[:1]) + np.shape(theta) + np.shape(x)


def recording_sites(scene: Scene, theta: ArrayLike, x: ArrayLike) -> tuple[Floats, Floats]:
    """The features and places of the recorded neurons, as two checked lists."""
    at_theta = finite_array(np.atleast_1d(theta), "theta", ndim=1).astype(np.float64)
    at_x = finite_array(np.atleast_1d(x), "x", ndim=1).astype(np.float64)
    grid = scene.grid
    if not (grid.x.covers(at_x.min()) and grid.x.covers(at_x.max())):
        raise InputError(f"the recorded x must lie on the grid, {grid.x_min:g} to {grid.x_max:g}")
    return at_theta, at_x


def contrast_table(scene: Scene, contrasts: ArrayLike | None) -> Floats:
    """The contrast of each [condition, stimulus]."""
    if contrasts is None:
        return np.array([[stimulus.contrast for stimulus in scene.stimuli]])
    table = non_negative(contrasts, "contrasts").astype(np.float64)
    count = len(scene.stimuli)
    if table.ndim < 2:
        return np.repeat(table.reshape(-1, 1), count, axis=1)
    if table.ndim != 2 or table.shape[1] != count:
        raise InputError(
            f"contrasts has shape {table.shape}; give a list, or one column for each of the "
            f"{count} stimuli"
        )
    return table


def _stages(
    scene: Scene, table: Floats, strengths: Floats, at_theta: Floats, at_x: Floats
) -> tuple[Floats, ...]:
    """D, A, S and R as [condition, theta, x]; `strengths` scales each term of A, by condition."""
    check_size(len(table) * len(at_theta) * len(at_x), "conditions × neurons")
    model = scene.model
    drive = _sheet(table, scene.drives(at_theta, at_x)) + model.modulated_baseline
    gain = _sheet(strengths, scene.gains(at_theta, at_x))
    suppression = _suppression(scene, table, strengths, at_theta, at_x)
    return drive, gain, suppression, model.divide(model.excite(drive, gain), suppression)


def _suppression(
    scene: Scene, table: Floats, strengths: Floats, at_theta: Floats, at_x: Floats
) -> Floats:
    model, theta, x = scene.model, scene.grid.theta, scene.grid.x
    pool_theta = theta.weights(at_theta, model.suppression.feature)
    pool_x = x.weights(at_x, model.suppression.space)
    drives, gains = scene.drives(theta.points, x.points), scene.gains(theta.points, x.points)
    if model.exponent != 1:
        sheets = (
            model.excite(_sheet(row, drives) + model.modulated_baseline, _sheet(strength, gains))
            for row, strength in zip(table, strengths, strict=True)
        )
        return np.array([pool_theta @ sheet @ pool_x.T for sheet in sheets])

    def pooled(drive: Floats, gain: Floats, pool: Floats) -> Floats:
        # The baseline is one more stimulus, and a uniform one.
        terms = np.concatenate([drive[:, None] * gain, gain[None]])
        sums: Floats = terms.reshape(-1, gain.shape[1]) @ pool.T
        return sums

    levels = np.column_stack([table, np.full(len(table), model.modulated_baseline)])
    return _sheet(
        (levels[:, :, None] * strengths[:, None, :]).reshape(len(table), -1),
        (pooled(drives[0], gains[0], pool_theta), pooled(drives[1], gains[1], pool_x)),
    )


def _sheet(weights: Floats, profiles: tuple[Floats, Floats]) -> Floats:
    """The sum of separable terms, as [..., theta, x], for `weights` as [..., term]."""
    over_theta, over_x = profiles
    # Rounding can take an attention field whose peak is 0 just below it.
    sheet: Floats = np.maximum((weights[..., None, :] * over_theta.T) @ over_x, 0)
    return sheet
