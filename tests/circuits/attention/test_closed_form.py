import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from ksigma.circuits.attention.grid import Grid, Pool
from ksigma.circuits.attention.normalization import Normalization, normalization_stages, normalize
from ksigma.circuits.attention.probe import probe, probe_course, probe_stages, scene_stages
from ksigma.circuits.attention.published import Curves, published_figures
from ksigma.circuits.attention.scene import Attention, Scene, Stimulus
from ksigma.errors import InputError, ParameterError

X, THETA = np.arange(-200.0, 201), np.arange(-180.0, 181)[:, None]
SMALL = Grid(x_min=-40, x_max=40, positions=81, features=31, period=31)


def bump(offsets, width):
    return np.exp(-0.5 * (offsets / width) ** 2)


def slow_pool(values, pool):
    features, positions = values.shape
    pooled = np.zeros(values.shape)
    for (theta, x), _ in np.ndenumerate(values):
        apart = np.abs(np.arange(features) - theta)
        over_theta = norm.pdf(np.minimum(apart, features - apart), scale=pool.feature)
        pooled[theta, x] = over_theta @ values @ norm.pdf(np.arange(positions), x, pool.space)
    return pooled


def test_every_curve_of_the_authors_matlab(reference_data):
    figures, seen = published_figures(), {}
    with (reference_data / "attention/reynolds_heeger_2009.csv").open() as file:
        for row in csv.DictReader(file):
            point = float(row["x"]), float(row["response"])
            seen.setdefault((row["figure"], row["condition"]), []).append(point)
    assert set(seen) == {(name, c) for name, curves in figures.items() for c in curves.responses}
    assert len(seen) == 22
    for (name, condition), points in seen.items():
        ours = np.c_[figures[name].x, figures[name].responses[condition]]
        assert_allclose(ours, points, rtol=1e-12)


def test_arrays_give_the_published_figure_5c():
    stimulus = bump(THETA, 1) * (bump(X - 100, 10) + bump(X + 100, 10))
    response = normalize(stimulus, 1 + bump(X - 100, 10))
    assert_allclose(response[:, 300], published_figures()["5C"].responses["attended"], rtol=1e-12)


@pytest.mark.parametrize("shape", [(5, 70), (4, 9), (1, 130)])
def test_each_stage_against_direct_sums(shape):
    stimulus, attention = np.random.default_rng(0).random((2, *shape))
    model = Normalization(
        stimulation=Pool(space=1.5, feature=1),
        suppression=Pool(space=12, feature=3),
        sigma=0.2,
        exponent=2,
        modulated_baseline=0.1,
        unmodulated_baseline=3,
    )
    stages = normalization_stages(stimulus, attention, model=model)
    drive = slow_pool(stimulus, model.stimulation) + 0.1
    pool = slow_pool(attention * drive**2, model.suppression)
    assert_allclose(stages.stimulus_drive, drive)
    assert_allclose(stages.attention_field, attention)
    assert_allclose(stages.suppressive_drive, pool)
    assert_allclose(stages.response, attention * drive**2 / (pool + 0.04) + 3)


places, features, widths = st.floats(-40, 40), st.floats(-15, 15), st.floats(1, 20)
stimuli = st.builds(
    Stimulus, x=places, theta=features, width=widths, contrast=st.floats(0, 1), wrap=st.booleans()
)
fields = st.builds(
    Attention,
    x=st.none() | places,
    theta=st.none() | features,
    width=widths,
    feature_width=widths,
    peak=st.floats(0.5, 5),
    shape=st.sampled_from(["oval", "cross"]),
)


@given(
    st.lists(stimuli, min_size=1, max_size=3),
    st.lists(fields, max_size=2),
    st.sampled_from([1, 1.7]),
    st.sampled_from([0, 1e-4]),
)
def test_the_separable_forms_equal_the_dense_one(stimuli, fields, exponent, baseline):
    model = Normalization(exponent=exponent, modulated_baseline=baseline, sigma=1e-4)
    scene = Scene(stimuli=stimuli, attention=fields, model=model, grid=SMALL)
    theta, x = SMALL.theta.points[:, None], SMALL.x.points

    def around(offsets):
        return (offsets + 15.5) % 31 - 15.5

    stimulus, gain = 0, 1
    for s in stimuli:
        apart = around(theta - s.theta) if s.wrap else theta - s.theta
        stimulus = stimulus + s.contrast * bump(apart, 1) * bump(x - s.x, s.width)
    for f in fields:
        over_x = 1 if f.x is None else bump(x - f.x, f.width)
        over_theta = 1 if f.theta is None else bump(around(theta - f.theta), f.feature_width)
        if f.shape == "cross":
            over_x, over_theta = (f.peak - 1) * over_x + 1, (f.peak - 1) * over_theta + 1
        gain = gain + (f.peak - 1) * over_x * over_theta
    dense = normalize(stimulus, gain, model=model, grid=SMALL)
    assert_allclose(scene_stages(scene).response, dense, rtol=1e-9, atol=1e-12)
    assert_allclose(probe(scene, x=x, theta=theta[:, 0]), dense, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("counts", [(81, 19), (101, 24), (801, 721)])
def test_other_grids_approximate_the_same_model(counts):
    other = published_figures(grid=Grid(positions=counts[0], features=counts[1]))
    for name, curves in published_figures().items():
        for condition, values in curves.responses.items():
            assert_allclose(other[name].responses[condition], values, rtol=0.02)


def test_a_stimulus_far_narrower_than_the_step_keeps_its_area():
    stages = probe_stages(Scene(stimuli=[Stimulus(x=0.37, width=1e-6)]), x=0.37)
    assert stages.stimulus_drive == pytest.approx(1e-6 / 5 / np.hypot(1, 60), rel=1e-6)


def test_only_a_wrapped_stimulus_is_as_strong_at_the_end_of_the_axis():
    def drive(theta, wrap):
        scene = Scene(stimuli=[Stimulus(theta=theta, wrap=wrap)])
        return probe_stages(scene, x=0, theta=theta).stimulus_drive

    assert drive(180, True) == pytest.approx(drive(0, True))
    assert drive(180, False) / drive(0, False) == pytest.approx(0.70, abs=0.01)


@pytest.mark.parametrize("exponent", [1, 2])
def test_the_course_follows_onsets_and_offsets(exponent):
    scene = Scene(
        stimuli=[Stimulus(onset=0.1)],
        attention=[Attention(x=0, width=3, onset=0.2, offset=0.3)],
        model=Normalization(exponent=exponent),
    )
    plain, attended = probe(scene.attend(), x=0), probe(scene, x=0)
    course = probe_course(scene, np.array([0.05, 0.15, 0.25, 0.35]), x=0)
    assert_allclose(course, [0, plain, attended, plain])


def test_probe_keeps_only_the_axes_given_as_lists():
    scene = Scene(stimuli=[Stimulus()])
    assert probe(scene, x=0).shape == ()
    assert probe(scene, x=[0, 1], contrasts=[1, 2, 3]).shape == (3, 2)
    assert probe(scene, x=[0], theta=[0, 1], contrasts=[[1]]).shape == (1, 2, 1)


def test_one_width_of_a_pool_can_be_set_alone():
    model = Normalization(stimulation={"feature": 30}, suppression={"space": 9})
    assert model.stimulation == Pool(space=5, feature=30)
    assert model.suppression == Pool(space=9, feature=360)


def test_modulation_is_in_per_cent_of_the_reference():
    curves = Curves(np.arange(2), {"away": np.array([4.0, 2]), "attended": np.array([5.0, 1])})
    assert_allclose(curves.modulation("attended"), [25, -50])


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"stimuli": [{"contrast": -1}]}, "stimuli.0.contrast"),
        ({"stimuli": [{"width": 0}]}, "stimuli.0.width"),
        ({"stimuli": [{"colour": 1}]}, "stimuli.0.colour"),
        ({"stimuli": [{"x": 300}]}, "stimuli.0.x"),
        ({"stimuli": [{"theta": 270}]}, "stimuli.0.theta"),
        ({"stimuli": [{"onset": 2, "offset": 1}]}, "offset"),
        ({"stimuli": []}, "stimuli"),
        ({"attention": [{"feature_width": 0}]}, "attention.0.feature_width"),
        ({"attention": [{"peak": 0.2}, {"peak": 0.2}]}, "below 0"),
        ({"model": {"suppression": {"space": 0, "feature": 1}}}, "suppression.space"),
        ({"model": {"sigma": 1e-60, "exponent": 3}}, "sigma"),
        ({"model": {"suppression": {"space": 0.1}}}, "half the grid's step"),
        ({"grid": {"x_min": 300}}, "x_max"),
        ({"grid": {"positions": 10**9}}, "limit"),
    ],
)
def test_a_bad_scene_names_the_setting(fields, named):
    with pytest.raises(ParameterError, match=named):
        Scene(**{"stimuli": [{}]} | fields)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: normalize(-np.ones((3, 3))), "stimulus must not be negative"),
        (lambda: normalize(np.ones((3, 3)), -1), "attention must not be negative"),
        (lambda: normalize(np.ones((3, 4)), np.ones((4, 3))), "attention has shape"),
        (lambda: normalize(np.ones((401, 361)), grid=Grid()), r"\[feature, space\]"),
        (lambda: normalize(np.full((3, 3), np.nan)), "NaN"),
        (lambda: normalize(np.full((3, 3), 1e300), model=Normalization(exponent=2)), "overflows"),
        (lambda: probe(Scene(stimuli=[{}]), x=0, contrasts=[-1]), "contrasts"),
        (lambda: probe(Scene(stimuli=[{}]), x=0, contrasts=[[1, 1]]), "one column"),
        (lambda: probe(Scene(stimuli=[{}]), x=500), "on the grid"),
    ],
)
def test_a_bad_array_is_named(call, named):
    with pytest.raises(InputError, match=named):
        call()
