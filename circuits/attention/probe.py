"""The closed form for a scene: whole, or at a few neurons for many contrasts at once.

Stimuli and attention fields are sums of separable terms, and the pools are separable. With no
exponent, E and S are also linear in the contrasts c::

    S(θ, x) = Σ_stimulus c · Σ_term  pool(A_θ · D_θ)(θ) · pool(A_x · D_x)(x)

so a curve costs a few one-dimensional sums, and never a sheet for each of its points.
"""

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats, check_size, finite_array
from ksigma.circuits.attention.normalization import (
    Stages,
    non_negative,
    pool_sheet,
    stages_from_drive,
)
from ksigma.circuits.attention.scene import Scene
from ksigma.errors import InputError


def scene_stages(scene: Scene) -> Stages:
    """Every stage of the model over the scene's whole grid, as [feature, space]."""
    theta, x = scene.grid.theta.points, scene.grid.x.points
    drive_theta, drive_x = scene.drives(theta, x)
    return stages_from_drive(
        (drive_theta.T * contrast_table(scene, None)) @ drive_x,
        attention_field(scene, theta, x),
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
    at_theta, at_x = recording_sites(scene, theta, x)
    table = contrast_table(scene, contrasts)
    check_size(len(table) * len(at_theta) * len(at_x), "conditions × neurons")
    model = scene.model
    drive = np.tensordot(table, _outer(*scene.drives(at_theta, at_x)), axes=1)
    excitation = model.excite(
        drive + model.modulated_baseline, attention_field(scene, at_theta, at_x)
    )
    response = model.divide(excitation, _suppression(scene, table, at_theta, at_x))
    conditions = () if contrasts is None else (len(table),)
    return response.reshape(conditions + np.shape(theta) + np.shape(x))


def attention_field(scene: Scene, theta: Floats, x: Floats) -> Floats:
    """The gain A at each [theta, x]."""
    gain_theta, gain_x = scene.gains(theta, x)
    return np.maximum(gain_theta.T @ gain_x, 0)  # rounding can take a gain of 0 below it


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
    if table.ndim == 1:
        return np.repeat(table[:, None], count, axis=1)
    if table.ndim != 2 or table.shape[1] != count:
        raise InputError(
            f"contrasts has shape {table.shape}; give a list, or one column for each of the "
            f"{count} stimuli"
        )
    return table


def _suppression(scene: Scene, table: Floats, at_theta: Floats, at_x: Floats) -> Floats:
    """The suppressive drive as [condition, theta, x]."""
    model, theta, x = scene.model, scene.grid.theta, scene.grid.x
    pool_theta = theta.weights(at_theta, model.suppression.feature)
    pool_x = x.weights(at_x, model.suppression.space).T
    drive_theta, drive_x = scene.drives(theta.points, x.points)
    if model.exponent != 1:
        gain = attention_field(scene, theta.points, x.points)
        drives = ((drive_theta.T * row) @ drive_x + model.modulated_baseline for row in table)
        return np.array([pool_theta @ model.excite(drive, gain) @ pool_x for drive in drives])
    gain_theta, gain_x = scene.gains(theta.points, x.points)
    per_stimulus = (pool_theta @ (drive_theta[:, :, None] * gain_theta.T)) @ (
        (drive_x[:, None, :] * gain_x) @ pool_x
    )
    per_baseline = (pool_theta @ gain_theta.T) @ (gain_x @ pool_x)
    pooled: Floats = np.tensordot(table, per_stimulus, axes=1)
    return pooled + model.modulated_baseline * per_baseline


def _outer(over_theta: Floats, over_x: Floats) -> Floats:
    return over_theta[:, :, None] * over_x[:, None, :]
