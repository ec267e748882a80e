"""The closed form for a scene: whole, or at a few neurons for many contrasts at once."""

import numpy as np
from numpy.typing import ArrayLike

from ksigma.arrays import Floats, check_size, finite_array
from ksigma.circuits.attention.batch import PARAMETERS, SceneBatch, parameters_of
from ksigma.circuits.attention.normalization import Stages, non_negative, stages_from_drive
from ksigma.circuits.attention.scene import Scene
from ksigma.circuits.attention.sheet import pool_sheet
from ksigma.errors import InputError

_IN_ORDER = np.arange(len(PARAMETERS))[None]


def scene_stages(scene: Scene) -> Stages:
    """Every stage of the model over a scene's whole grid.

    Parameters
    ----------
    scene
        The stimuli, attention fields and pools. Their timing is ignored: all are on.

    Returns
    -------
    Stages
        Each as [feature, space].
    """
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
    numpy.ndarray
        The response as [condition, theta, x], without each axis that was given as a number or
        left out.

    Examples
    --------
    >>> from ksigma.circuits.attention.scene import Stimulus
    >>> probe(Scene(stimuli=[Stimulus(x=100)]), x=100, contrasts=[1e-3, 1]).round(2)
    array([ 7.17, 18.26])
    """
    response: Floats = _stages(scene, theta, x, contrast_table(scene, contrasts))[-1]
    return response.reshape(probe_shape(theta, x, contrasts))


def probe_stages(
    scene: Scene, *, x: ArrayLike, theta: ArrayLike = 0.0, contrasts: ArrayLike | None = None
) -> Stages:
    """Every stage of the model at chosen neurons.

    Parameters
    ----------
    scene, x, theta, contrasts
        As in `probe`.

    Returns
    -------
    Stages
        Each in the shape that `probe` returns.
    """
    stages = _stages(scene, theta, x, contrast_table(scene, contrasts))
    return Stages(*(stage.reshape(probe_shape(theta, x, contrasts)) for stage in stages))


def probe_course(scene: Scene, time: Floats, *, x: ArrayLike, theta: ArrayLike = 0.0) -> Floats:
    """The response of a model with no delay, as [time, theta, x]: what a circuit chases."""
    courses, moment = np.unique(scene.courses(time), axis=0, return_inverse=True)
    shown, attended = np.split(courses, [len(scene.stimuli)], axis=1)
    response: Floats = _stages(scene, theta, x, shown * contrast_table(scene, None), attended)[-1]
    return response[moment].reshape(probe_shape(theta, x, time))


def probe_shape(theta: ArrayLike, x: ArrayLike, contrasts: ArrayLike | None) -> tuple[int, ...]:
    """[condition, theta, x], without each axis that was given as a number or left out."""
    return (() if contrasts is None else np.shape(contrasts)[:1]) + np.shape(theta) + np.shape(x)


def recording_sites(scene: Scene, theta: ArrayLike, x: ArrayLike) -> tuple[Floats, Floats]:
    """The features and places of the recorded neurons, as two checked lists."""
    at_theta = finite_array(np.atleast_1d(theta), "theta", ndim=1).astype(np.float64)
    at_x = finite_array(np.atleast_1d(x), "x", ndim=1).astype(np.float64)
    grid = scene.grid
    if not all(map(grid.x.covers, at_x.tolist())):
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
    scene: Scene, theta: ArrayLike, x: ArrayLike, table: Floats, strengths: Floats | float = 1.0
) -> Floats:
    """D, A, S and R as [stage, condition, theta, x]."""
    at_theta, at_x = recording_sites(scene, theta, x)
    check_size(len(table) * len(at_theta) * len(at_x), "conditions × neurons")
    only = np.zeros(len(table), int)
    batch = SceneBatch([scene], scene.grid, at_theta[None], at_x[None], only, table, strengths)
    values = np.array([[*parameters_of(scene.model).values()]])
    return batch.stages(values, _IN_ORDER.repeat(len(table), axis=0))[:, 0]


def _sheet(weights: Floats, profiles: tuple[Floats, Floats]) -> Floats:
    """The weighted sum of separable terms, as [theta, x]."""
    over_theta, over_x = profiles
    # Rounding can take an attention field whose peak is 0 just below it.
    sheet: Floats = np.maximum((weights * over_theta.T) @ over_x, 0)
    return sheet
