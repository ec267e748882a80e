"""The fit of the full normalization model."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from ksigma.circuits.attention.circuit import RateNormalization, SpikingNormalization
from ksigma.circuits.attention.design import Design
from ksigma.circuits.attention.normalization import Normalization
from ksigma.circuits.attention.probe import probe
from ksigma.circuits.attention.scene import Attention, Scene, Stimulus
from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.studies.attention.model.compare import fit_normalization
from ksigma.studies.attention.model.variant import Variant

LEVELS = np.array([0, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.0])
SIDES = {"away": {"attention": [{"x": -100}]}, "attended": {"attention": [{"x": 100}]}}
DESIGN = Design(stimuli=[{"x": 100, "contrast": "contrast"}], conditions=SIDES)
USUAL = ["attention_gain", "attention_width", "sigma"]
RESTING = [*USUAL, "unmodulated_baseline"]


def truth(repeats=1, width=6, gain=2, sigma=6e-5, scale=2, resting=2, **model):
    """A table of mean responses, from `probe` and none of the fit's own code."""
    model = Normalization(sigma=sigma, unmodulated_baseline=resting, **model)
    scene = Scene(stimuli=[Stimulus(x=100)], model=model)
    means = [
        probe(scene.attend(Attention(x=x, width=width, peak=gain)), x=100, contrasts=LEVELS)
        for x in (-100, 100)
    ]
    table = {"condition": np.repeat(list(SIDES), 8), "contrast": np.tile(LEVELS, 2)}
    return pd.concat([pd.DataFrame(table | {"response": scale * np.ravel(means)})] * repeats)


def noisy(table, rng):
    return table.assign(response=rng.poisson(table.response))


def sides(width, contrast="x"):
    return [{"x": x, "width": width, "contrast": contrast} for x in (100, -100)]


def four(null):
    return [
        {"x": side * x, "theta": theta, "contrast": contrast}
        for x, theta, contrast in ((90, 0, "x"), (110, 180, null))
        for side in (1, -1)
    ]


def on(x, theta, **fields):
    return {"attention": [{"x": x, "theta": theta, **fields}]}


VARIABLE, NULL, AWAY = {"x": 93, "theta": "x"}, {"x": 107, "theta": 180}, {"x": -100}
PAIRS = {
    name: {"stimuli": stimuli, "attention": [field]}
    for name, stimuli, field in [
        ("pair_away", [VARIABLE, NULL], AWAY),
        ("variable_away", [VARIABLE], AWAY),
        ("pair_attend_variable", [VARIABLE, NULL], VARIABLE),
        ("variable_attended", [VARIABLE], VARIABLE),
        ("pair_attend_null", [VARIABLE, NULL], NULL),
        ("null_attended", [NULL], NULL),
    ]
}
BASELINES = {"modulated_baseline": 5e-7, "unmodulated_baseline": 5}
# Each figure's design, then the parameters that its curves determine, with the published values.
PUBLISHED = {
    "2A": ({"stimuli": sides(5)}, {"attention_width": 30, "attention_gain": 2, "exponent": 1}),
    "2B": ({"stimuli": sides(5)}, {"attention_width": 3, "attention_gain": 2, "exponent": 1}),
    "3C": ({"stimuli": sides(5)}, {"attention_width": 30, "attention_gain": 2, **BASELINES}),
    "3F": (
        {"stimuli": sides(7)},
        {"attention_width": 7, "attention_gain": 2, "modulated_baseline": 5e-6},
    ),
    "4C": (
        {
            "stimuli": four(0.01),
            "conditions": {
                "away": on(-110, 180, feature_width=20, peak=5),
                "attend_null": on(110, 180, feature_width=20, peak=5),
            },
        },
        {"attention_width": 5},
    ),
    "4E": (
        {
            "stimuli": four("x"),
            "conditions": {
                "attend_null": on(110, 180, width=5),
                "attend_preferred": on(90, 0, width=5),
            },
        },
        {"attention_gain": 5, "attention_feature_width": 20},
    ),
    "5C": (
        {
            "stimuli": sides(10, 1),
            "theta": "x",
            "conditions": {
                k: {"attention": [v["attention"][0] | {"width": 10}]} for k, v in SIDES.items()
            },
        },
        {"stimulation_feature_width": 60, "attention_gain": 2},
    ),
    "6C": (
        {
            "stimuli": sides(10, 1),
            "theta": "x",
            "conditions": {
                "attend_fixation": {"attention": [{"x": 0}]},
                "attend_feature": on(-100, 0, shape="cross"),
            },
        },
        {"stimulation_feature_width": 60, "attention_feature_width": 60, "attention_gain": 2},
    ),
    "7C": (
        {"conditions": PAIRS},
        {
            "attention_width": 5,
            "attention_gain": 2,
            "attention_feature_width": 35,
            "stimulation_feature_width": 60,
        },
    ),
}


@pytest.mark.parametrize("figure", PUBLISHED)
def test_the_authors_curves_give_back_their_parameters(reference_data, figure):
    table = pd.read_csv(reference_data / "attention/reynolds_heeger_2009.csv")
    table = table[table.figure == figure]
    table = table.iloc[::12] if len(table) > 200 else table
    fields, expected = PUBLISHED[figure]
    expected = expected | ({} if figure in ("5C", "6C") else {"sigma": 1e-6})
    design = Design(**{"conditions": SIDES, "x": 100} | fields)
    # The search is given no help: it starts from a wrong σ and the default fields.
    starts = {"sigma": 1e-3, "stimulation_feature_width": 30, "attention_gain": 1.3}
    variant = Variant(
        free=list(expected), values={k: v for k, v in starts.items() if k in expected}
    )
    fit = fit_normalization(table, design, variant, likelihood="gaussian").fit
    assert {name: fit.value(name) for name in [*expected, "scale"]} == pytest.approx(
        expected | {"scale": 1}, rel=1e-5
    )
    assert fit.undetermined == {}


def test_parameters_that_the_design_cannot_separate_are_named():
    free = [*RESTING, "suppression_width", "attention_feature_width"]
    result = fit_normalization(
        noisy(truth(100), np.random.default_rng(0)), DESIGN, Variant(free=free)
    )
    loose = result.fit.undetermined
    assert "trades off with" in loose["suppression_width"]
    assert "suppression_width" in loose["attention_width"]
    assert loose["attention_feature_width"] == "the data set no lower or upper limit"
    assert "attention_gain" not in loose
    assert result.fit.estimates["suppression_width"][1:] == (0, np.inf)
    assert "do not pin down attention_width" in result.verdict


def test_the_optimum_and_its_profile_agree_with_a_plain_search():
    table = noisy(truth(20), np.random.default_rng(1))
    fit = fit_normalization(table, DESIGN, Variant(free=RESTING), likelihood="poisson").fit
    counts = table.groupby(level=0).response.sum().to_numpy()

    def residuals(logs, gain):
        width, sigma, resting, scale = np.exp(logs)
        mean = 20 * truth(1, width, gain, sigma, scale, resting).response.to_numpy()
        return np.sign(mean - counts) * np.sqrt(2 * special.kl_div(counts, mean))

    start = np.log([6, 6e-5, 2, 2])
    value, low, high = (
        optimize.least_squares(residuals, start, args=(g,)) for g in fit.estimates["attention_gain"]
    )
    assert_allclose([fit.value(n) for n in (*RESTING[1:], "scale")], np.exp(value.x), rtol=1e-3)
    assert_allclose(
        2 * (np.r_[low.cost, high.cost] - value.cost), stats.chi2.ppf(0.95, 1), rtol=0.01
    )


@pytest.mark.parametrize(
    ("generating", "width", "gain"), [("none", 9, 1), ("narrow", 3, 2), ("wide", 30, 2)]
)
def test_cross_validation_picks_the_generating_variant(generating, width, gain):
    free = ["sigma", "unmodulated_baseline"]
    variants = {"none": Variant(free=free, values={"attention_gain": 1})} | {
        name: Variant(free=[*free, "attention_gain"], values={"attention_width": held})
        for name, held in (("narrow", 3), ("wide", 30))
    }
    rng, table = np.random.default_rng(0), truth(20, width, gain)
    results = [fit_normalization(noisy(table, rng), DESIGN, variants) for _ in range(8)]
    assert sum(result.best == generating for result in results) >= 7
    assert results[0].scores["none"].worse == (generating != "none")


def test_a_variant_that_does_not_fit_is_not_the_best():
    table = noisy(truth(40, exponent=3), np.random.default_rng(0))
    wrong = fit_normalization(table, DESIGN, Variant(free=RESTING))
    assert (wrong.best, wrong.closest) == ("none", "model")
    assert "does not fit" in wrong.verdict
    assert fit_normalization(table, DESIGN, Variant(free=[*RESTING, "exponent"])).best == "model"


def test_neurons_share_some_parameters_and_keep_others():
    rng, count = np.random.default_rng(0), 14
    sigmas, scales = np.geomspace(2e-5, 2e-4, count), rng.uniform(1, 3, count)
    table = pd.concat(
        truth(6, sigma=sigma, scale=scale).assign(unit=unit, sd=0.5 if unit % 2 else 3)
        for unit, (sigma, scale) in enumerate(zip(sigmas, scales, strict=True))
    )
    table["response"] = rng.normal(table.response, table.sd)
    shared = Variant(free=RESTING)
    variants = {"shared": shared, "own": shared.replace(separate={"sigma": "unit"})}
    result = fit_normalization(table, DESIGN, variants, neuron="unit", likelihood="gaussian")
    fit = result.fit
    assert (result.best, fit.parameters) == ("own", 3 + 2 * count)
    assert fit.value("attention_width") == pytest.approx(6, rel=0.05)
    _, low, high = np.transpose([fit.estimates[f"sigma[{unit}]"] for unit in range(count)])
    assert np.count_nonzero((low < sigmas) & (sigmas < high)) >= count - 4  # a chance of 99.6%
    assert np.log(high / low)[::2].mean() > 3 * np.log(high / low)[1::2].mean()  # the noisy ones
    scene = fit.scene("attended", contrast=0.3, unit=5)
    row = {"condition": ["attended"], "contrast": [0.3], "unit": [5]}
    assert fit.value("scale", unit=5) * probe(scene, x=100) == pytest.approx(fit.predict(row)[0])


def test_choices_give_the_parameters_and_the_lapse_rate():
    table = truth(resting=0, scale=0.25, modulated_baseline=2e-5)
    blank = np.repeat(table.response.to_numpy()[::8], 8)
    p = 0.96 * special.ndtr(special.ndtri(0.25) + (table.response - blank) / 2) + 0.04 * 0.25
    table = table.assign(response=np.round(1e8 * p), n=1e8)
    variants = {"a": Variant(free=USUAL, values={"modulated_baseline": 2e-5}), "b": Variant()}
    result = fit_normalization(table, DESIGN, variants, trials="n", chance=0.25)
    found = [result.fit.value(name) for name in ("attention_gain", "attention_width", "lapse")]
    assert (result.best, found) == ("a", pytest.approx([2, 6, 0.04], rel=1e-3))


@pytest.mark.parametrize(
    ("circuit", "error"), [(RateNormalization, 0.005), (SpikingNormalization, 0.04)]
)
def test_the_fitted_model_runs_as_a_circuit(circuit, error):
    table = noisy(truth(40), np.random.default_rng(0))
    fit = fit_normalization(table, DESIGN, Variant(free=RESTING)).fit
    for condition in SIDES:
        scene = fit.scene(condition, contrast=1)
        assert (scene.model.sigma, scene.attention[0].width) == (
            fit.value("sigma"),
            fit.value("attention_width"),
        )
        rates = fit.value("scale") * circuit().probe(scene, x=100, contrasts=LEVELS[[2, -1]])
        fitted = fit.predict({"condition": [condition] * 2, "contrast": LEVELS[[2, -1]]})
        assert_allclose(rates, fitted, atol=error * fitted.max())


def test_a_condition_without_attention_is_fitted_predicted_and_drawn():
    design = DESIGN.replace(conditions=SIDES | {"away": {}})
    table = truth(modulated_baseline=1e-5, exponent=2)
    fit = fit_normalization(
        table, design, Variant(free=[*RESTING, "modulated_baseline", "exponent"])
    ).fit
    assert_allclose(fit.predict(table[:8]), table.response[:8], rtol=1e-3)
    scene = fit.scene("away", contrast=1)
    assert (scene.attention, scene.model.exponent) == ((), pytest.approx(2, rel=1e-2))
    assert scene.grid.features < 361
    assert fit.plot(Figure().add_subplot(), residuals=True).has_data()


def test_rows_without_attention_are_predicted_without_an_exponent():
    design = DESIGN.replace(conditions=SIDES | {"away": {}})
    fit = fit_normalization(truth(), design, Variant(free=RESTING)).fit
    assert_allclose(fit.predict(truth()[:8]), truth().response[:8], rtol=1e-6)


def test_a_variant_may_hold_every_parameter():
    held = {"attention_width": 6, "sigma": 6e-5, "unmodulated_baseline": 2, "scale": 2}
    fit = fit_normalization(truth(), DESIGN, Variant(values=held)).fit
    assert (fit.estimates, fit.value("exponent")) == ({}, 1)
    assert_allclose(fit.predict(truth()), truth().response)
    with pytest.raises(ParameterError, match="must be one of"):
        fit.value("attention_gain")


@pytest.mark.parametrize("seed", range(1, 6))
def test_rounding_does_not_choose_among_points_that_fit_alike(seed):
    table = noisy(truth(100), np.random.default_rng(seed))
    fit = fit_normalization(table, DESIGN, Variant(free=[*RESTING, "suppression_width"])).fit
    assert "suppression_width" in fit.undetermined["attention_width"]


def test_a_pair_experiment_without_columns_is_fitted_and_drawn():
    design = Design(conditions={k: {**v, "stimuli": [{"x": 100}]} for k, v in SIDES.items()})
    table = noisy(truth(30).query("contrast == 1"), np.random.default_rng(0))
    result = fit_normalization(
        table, design, Variant(free=["attention_gain"], values={"attention_width": 3})
    )
    ax = result.plot(Figure().add_subplot())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["away", "attended"]
    assert "cannot be tested" in result.verdict


@pytest.mark.parametrize(
    ("variant", "changes", "error", "named"),
    [
        ({"free": ["width"]}, {}, ParameterError, "attention_width"),
        ({"free": ["lapse"]}, {}, ParameterError, "no effect on rates"),
        ({"values": {"sigma": 0}}, {}, ParameterError, "sigma"),
        ({"values": {"sigma": {"a": 1}}}, {}, ParameterError, "separate"),
        ({"separate": {"sigma": "unit"}}, {}, InputError, "no column 'unit'"),
        ({}, {"condition": "left"}, InputError, "does not describe"),
        ({}, {"contrast": np.tile(LEVELS - 0.01, 2)}, InputError, "contrast"),
        ({}, {"contrast": 0}, NoResultError, "no stimulus drives"),
        ({}, {"response": 3}, NoResultError, "every row"),
        ({"separate": {"sigma": ["condition", "contrast"]}}, {}, NoResultError, "too few"),
    ],
)
def test_what_cannot_be_fitted_is_named(variant, changes, error, named):
    with pytest.raises(error, match=named):
        fit_normalization(truth().assign(**changes), DESIGN, Variant(**variant))
