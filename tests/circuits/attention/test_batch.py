"""Many scenes at once give what the whole sheet of each gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ksigma.circuits.attention.batch import PARAMETERS, SceneBatch, parameters_of, with_parameters
from ksigma.circuits.attention.design import Design, Recorded
from ksigma.circuits.attention.grid import Grid
from ksigma.circuits.attention.probe import probe_stages, scene_stages
from ksigma.circuits.attention.profiles import blur, gaussian
from ksigma.circuits.attention.scene import Attention, Scene, Stimulus
from ksigma.errors import InputError, ParameterError

GRID = Grid(x_min=-60, x_max=60, positions=61, features=19, period=380)
RANGES = {
    "attention_gain": (0.6, 4),
    "attention_width": (3, 30),
    "attention_feature_width": (25, 90),
    "stimulation_width": (3, 9),
    "stimulation_feature_width": (30, 80),
    "suppression_width": (10, 30),
    "suppression_feature_width": (90, 400),
    "sigma": (1e-5, 1e-3),
    "unmodulated_baseline": (0, 3),
    "exponent": (0.5, 3),
    "modulated_baseline": (0, 1e-4),
}
SECOND = {
    "another place": Stimulus(x=-14, width=3),
    "another feature": Stimulus(theta=180, wrap=True),
    "both": Stimulus(x=10, theta=90),
}


@pytest.mark.parametrize("count", [0, 2, 9, 10, 11])
@pytest.mark.parametrize("second", SECOND)
def test_each_condition_is_its_scene_under_its_own_values(second, count):
    rng, pair = np.random.default_rng(count), [Stimulus(), SECOND[second]]
    fields = [Attention(x=4, theta=20, shape="cross"), Attention(theta=-40, peak=3)]
    scenes = [
        Scene(stimuli=pair[:shown], attention=fields[:attended], grid=GRID)
        for shown, attended in ((1, 0), (2, 1), (2, 2))
    ]
    recorded = [Recorded(scene, theta, x) for scene in scenes for theta, x in ((0, 0), (40, -6))]
    scene = np.repeat(np.arange(6), 2)
    contrasts = rng.random((12, 2)) * np.c_[np.arange(12) != 5, scene > 1]
    names = list(RANGES)[:count]
    slots = {name: rng.integers(3, size=12) for name in names}
    index = np.transpose([3 * k + slots.get(n, 0 * scene) for k, n in enumerate(PARAMETERS)]).copy()
    sites = np.array([each[1:] for each in recorded], float).T.copy()[..., None]
    batch = SceneBatch([each.scene for each in recorded], GRID, *sites, scene, contrasts)
    values = {name: [value] * 3 for name, value in parameters_of(scenes[0].model).items()}
    trials, expected = [], []
    for changed in (names, names, *([name] for name in names)):  # nothing kept may go stale
        values |= {name: rng.uniform(*RANGES[name], 3) for name in changed}
        trials.append(np.ravel([*values.values()]))
        for cell, (plain, theta, x) in enumerate(recorded[i] for i in scene):
            own = with_parameters(plain, {n: values[n][slots[n][cell]] for n in names})
            shown = [
                s.replace(contrast=c) for s, c in zip(own.stimuli, contrasts[cell], strict=False)
            ]
            sheets = vars(scene_stages(own.replace(stimuli=shown))).values()
            expected.append([sheet[9 + theta // 20, 30 + x // 2] for sheet in sheets])
    stages = [batch.stages(np.array(part), index) for part in (trials[:1], trials[1:])]
    assert_allclose(np.concatenate(stages, axis=1).reshape(4, -1).T, expected, 1e-9, 1e-18)


@pytest.mark.parametrize("width", [1e-6, 0.7, 9, 1e6])
@pytest.mark.parametrize("axis", [GRID.theta, GRID.x])
def test_the_compiled_gaussian_is_the_plain_one(axis, width):
    for first in (0.0, -37.25, 4000.0):
        found = np.empty(300)
        gaussian(found, first, axis, float(width), 1.0)
        assert_allclose(found, axis.bump(first + axis.step * np.arange(300), width), rtol=2e-13)


@pytest.mark.parametrize(("width", "field", "parts"), [(20, 60, 1), (5, 30, 4), (45, 7, 3)])
@pytest.mark.parametrize("wrap", [0.0, 1.0])
def test_a_blur_is_the_sum_over_a_subdivided_axis(width, field, parts, wrap):
    axis, fine = GRID.theta, GRID.replace(features=19 * parts).theta
    patch = fine.bump(fine.points - 171, width)
    patch = patch if wrap else np.exp(-0.5 * ((fine.points - 171) / width) ** 2)
    found = np.empty(19)
    blur(found, axis.start + 3.3, axis, 171.0, float(width), wrap, float(field))
    assert_allclose(found, fine.weights(axis.points + 3.3, field) @ patch, 1e-12, 1e-30)


@pytest.mark.parametrize("centre", [0.3, 35.0, 59.0])
@pytest.mark.parametrize(("width", "field"), [(2.0, 2.0), (3.0, 7.0), (4.0, 4.0)])
def test_a_blur_over_space_is_the_same_sum_near_an_end_and_clear_of_it(centre, width, field):
    axis, found = GRID.x, np.empty(61)
    blur(found, axis.start, axis, centre, width, 0.0, field)
    patch = axis.bump(axis.points - centre, width)
    assert_allclose(found, axis.weights(axis.points, field) @ patch, 1e-12, 1e-30)


@pytest.mark.parametrize(("exponent", "baseline"), [(1, 1e-4), (2, 0), (2, 1e-4)])
def test_neurons_between_the_samples_pool_the_same_sheet(exponent, baseline):
    scene = Scene(
        stimuli=[Stimulus(), SECOND["another feature"]],
        attention=[Attention(x=4, theta=20, width=6, shape="cross")],
        model={"exponent": exponent, "modulated_baseline": baseline},
        grid=GRID,
    )
    theta, x = np.array([3.0, 23, 0, -500]), np.array([-60.9, 0.5, 2.5, 60.9])
    stages, whole = probe_stages(scene, theta=theta, x=x), scene_stages(scene)
    excitation = whole.attention_field * whole.stimulus_drive**exponent
    pooled = GRID.theta.weights(theta, 360) @ excitation @ GRID.x.weights(x, 20).T
    assert_allclose(stages.suppressive_drive, pooled, 1e-12)
    for found, factors, constant in (
        (stages.stimulus_drive, scene.drives(theta, x), baseline),
        (stages.attention_field, scene.gains(theta, x), 0),
    ):
        assert_allclose(found, factors[0].T @ factors[1] + constant, 1e-12)


@pytest.mark.parametrize(
    ("model", "named"),
    [({"stimulation": {"space": 1e-7}}, "past the limit"), ({"exponent": 8}, "overflows")],
)
def test_what_the_kernel_cannot_compute_is_named(model, named):
    with pytest.raises(InputError, match=named):
        probe_stages(Scene(stimuli=[Stimulus()], model=model), x=0, contrasts=[1e60])


def test_a_design_takes_numbers_from_columns():
    design = Design(
        stimuli=[{"theta": "direction", "contrast": "c"}, Stimulus(x=9)],
        conditions={"In": {"attention": [{"theta": "direction", "shape": "cross"}]}, "out": {}},
        theta="preferred",
    )
    assert design.columns(contrasts=False) == ["preferred", "direction"]
    scene, theta, x = design.recorded("IN", direction=30, c=0.5, preferred=10)
    assert scene.stimuli == (Stimulus(theta=30, contrast=0.5), Stimulus(x=9))
    assert (scene.attention, theta, x) == ((Attention(theta=30, shape="cross"),), 10, 0)
    with pytest.raises(InputError, match="does not describe the condition 'left'"):
        design.scene("left")
    with pytest.raises(InputError, match="wrap = true"):
        design.scene("out", direction=270, c=1, preferred=0)
    with pytest.raises(ParameterError, match=r"condition 'a'.*size: no such setting"):
        Design(conditions={"a": {"stimuli": [{"size": 3}]}})
