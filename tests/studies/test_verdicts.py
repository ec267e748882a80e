"""Each decision rule, on simulated measurements in which its claim is true and is false."""

from types import SimpleNamespace

import numpy as np
import pytest

from ksigma.analysis.intervals import confidence_interval
from ksigma.analysis.saliency.observers import simulate_observers
from ksigma.studies import HYPOTHESES, Rule, StudySettings
from ksigma.studies.hypotheses import (
    attention_claims,
    circuit_claims,
    image_claims,
    lateral_claims,
    threshold_claims,
)
from ksigma.studies.hypotheses.data import Columns
from ksigma.studies.hypotheses.hypothesis import Evidence
from ksigma.studies.hypotheses.measures import POPULATIONS, TIME_WINDOWS
from ksigma.studies.hypotheses.verdicts import gather, judge

CONFIDENCE = 1 - 0.05 / len(HYPOTHESES)
FILES = image_claims, threshold_claims, circuit_claims, attention_claims, lateral_claims
CLAIMS = {claim.name: claim for file in FILES for claim in file.CLAIMS}


def verdict_on(tested, data):
    return judge(tested, tested.rule, gather(tested, data), CONFIDENCE)


def table(**columns):
    arrays = np.broadcast_arrays(*columns.values())
    return [
        dict(zip(columns, [x.item() for x in row], strict=True))
        for row in zip(*arrays, strict=True)
    ]


def world(true, seed, folder, images=60, seeds=6):
    """Measurements as they would be if every claim were true, or every claim false."""
    rng = np.random.default_rng(seed)

    def normal(if_true, if_false, spread, size=images):
        return rng.normal(if_true if true else if_false, spread, size)

    def verdicts():
        return np.where(rng.random(images) < (0.9 if true else 0.1), "plausible", "ruled out")

    sigma, names = rng.lognormal(0, 0.5, images), [f"{i}.png" for i in range(images)]
    l2 = 2.63 * sigma * rng.lognormal(0, 0.04, images) if true else rng.uniform(8, 16, images)
    pictures = Columns(
        table(
            source=names,
            sigma=sigma,
            l2_empirical=l2,
            l2_lambert=l2 * normal(1, 1.2, 0.02),
            tail_index=normal(0.2, -0.1, 0.08),
            exponent=2 * rng.lognormal(0, 0.04 if true else 0.45, images),
            loglog_exponent=2 * rng.lognormal(0, 0.04 if true else 0.45, images),
            straightness=normal(0.9, 0.6, 0.03),
            lognormal_straightness=0.95,
            gaussian_distance=normal(0.1, 0.4, 0.02),
            **{f"percentile_{share}": sigma * share / 60 for share in (85, 90, 95)},
            linear_skewness=normal(0, 0.6, 0.05),
            linear_kurtosis=normal(0, 0, 0.05),
            energy_skewness=normal(0, 0, 0.05),
            energy_kurtosis=normal(0, 2, 0.05),
            from_sigma=verdicts(),
            searched=verdicts(),
            energy_index=0.2,
            normalized_index=normal(0.1, 0.3, 0.03),
            attended_index=normal(0.2, 0.2, 0.03),
            energy_ratio=2.6,
            normalized_ratio=normal(2.6, 3.3, 0.1),
            attended_ratio=normal(2.6, 2.2, 0.1),
            rate_ratio=normal(1, 1.01, 1e-6),
            spiking_ratio=normal(1, 0.9, 0.01),
            **{f"rate_error_{i}": 0.0 for i in range(TIME_WINDOWS)},
            **{f"spiking_error_{i}": np.exp(normal(-i, i, 1)) for i in range(TIME_WINDOWS)},
            **{
                f"error_{n}": np.abs(normal(0, 0, n ** (-0.5 if true else 0.5)))
                for n in POPULATIONS
            },
        )
    )
    for row in pictures.rows:
        row |= {f"{copy}_{n}": x for n, x in row.items() for copy in ("scrambled", "pareto")}
    aims = l2 if true else 1 / (l2 * sigma)  # simulated observers who go with both, or against
    chosen = simulate_observers(aims, 1, noise=0.02, rng=rng)[:, 0]
    rows = "\n".join(f"{name},{value}" for name, value in zip(names, chosen, strict=True))
    (folder / "simulated.csv").write_text(f"source,threshold\n{rows}\n")

    networks = []
    for weights, stimulus, system in [
        ("trained", "natural", "torch"),
        ("trained", "natural", "rate"),
        ("trained", "noise", "torch"),
        ("untrained", "natural", "torch"),
    ]:
        last = normal(0.2, -0.1 if system == "torch" else 0.1, 0.005, seeds)
        networks += table(
            **{"network": "a", "prefilter": False, "scope": "channel", "seed": np.arange(seeds)},
            **{"weights": weights, "stimulus": stimulus, "system": system},
            **dict.fromkeys(
                ["tail_index_first", "kurtosis_first", "silent_first", "silent_last"], 0
            ),
            tail_index_last=last,
            tail_index_change=last + 0.05,
            kurtosis_last=normal(1, 3, 0.05, seeds),
            gaussian_kurtosis_last=1.0,
            straightness_change=normal(0.1, -0.1, 0.01, seeds),
            gaussian_distance_last=normal(0.1, 0.4, 0.01, seeds),
        )
    networks += [row | {"scope": "pooled"} for row in networks]
    regimes = table(
        large_share=normal(0.1, 0.5, 0.02, seeds), small_share=normal(0.5, 0.1, 0.02, seeds)
    )
    return SimpleNamespace(
        settings=StudySettings(people={"tables": [folder / "simulated.csv"]}),
        regimes=lambda form: Columns(regimes),
        lateral=Columns(networks),
        **dict.fromkeys(
            ["images", "tails", "attended", "noise", "circuits", "populations"], pictures
        ),
    )


@pytest.mark.parametrize("tested", CLAIMS.values(), ids=CLAIMS)
@pytest.mark.parametrize(("true", "verdict"), [(True, "supported"), (False, "not supported")])
def test_a_true_claim_is_supported_and_a_false_one_is_not(tested, true, verdict, tmp_path):
    for seed in range(3):
        assert verdict_on(tested, world(true, seed, tmp_path)).verdict == verdict


@pytest.mark.parametrize("tested", CLAIMS.values(), ids=CLAIMS)
def test_too_few_images_or_seeds_are_inconclusive(tested, tmp_path):
    judged = verdict_on(tested, world(True, 0, tmp_path, images=7, seeds=2))
    assert judged.verdict == "inconclusive"
    assert "too few" in judged.reason
    more, unit = judged.needed - judged.count, judged.evidence.unit
    assert f"about {more} more {unit[:-1] if more == 1 else unit} like" in judged.reason


@pytest.mark.parametrize(
    ("statistic", "draw", "truth"),
    [
        ("median", lambda rng: rng.lognormal(0, 2, 25), 1),
        ("mean", lambda rng: rng.normal(1, 3, 5), 1),
        ("proportion", lambda rng: 1.0 * (rng.random(40) < 0.3), 0.3),
    ],
)
def test_on_the_edge_of_a_claim_wrong_verdicts_keep_to_the_stated_rate(statistic, draw, truth):
    """The edge is the worst case: there, either definite verdict is wrong."""
    rng = np.random.default_rng(0)
    intervals = [confidence_interval(draw(rng), statistic, 0.9) for _ in range(3000)]
    for rule in (Rule(above=truth), Rule(below=truth), Rule(above=truth, below=truth + 99)):
        wrong = np.mean([rule.decide(interval, 10) != "inconclusive" for interval in intervals])
        assert 0.03 < wrong < 0.1 + 0.015  # three standard errors of the simulation


@pytest.mark.parametrize(
    ("statistic", "draw", "rule"),
    [
        ("median", lambda rng, n: rng.normal(0.5, 1, n), Rule(above=0)),
        ("mean", lambda rng, n: rng.normal(0.5, 1, n), Rule(below=0)),
        ("mean", lambda rng, n: rng.normal(0.1, 1, n), Rule(above=-0.5, below=0.5)),
        ("proportion", lambda rng, n: 1.0 * (rng.random(n) < 0.7), Rule(above=0.5)),
    ],
)
def test_the_advised_sample_decides_about_half_of_all_studies(statistic, draw, rule):
    rng = np.random.default_rng(0)
    typical = np.quantile(draw(rng, 100_000), (np.arange(20) + 0.5) / 20, method="nearest")
    judged = judge(CLAIMS["heavy_tails"], rule, Evidence(typical, statistic=statistic), 0.999)
    assert judged.verdict == "inconclusive"
    trials = (confidence_interval(draw(rng, judged.needed), statistic, 0.999) for _ in range(400))
    decided = np.mean([rule.decide(x, judged.needed) != "inconclusive" for x in trials])
    assert 0.3 < decided < 0.75


def test_no_sample_is_promised_for_a_claim_on_its_edge():
    judged = judge(CLAIMS["heavy_tails"], Rule(above=0), Evidence(np.arange(-10, 11)), 0.95)
    assert (judged.verdict, judged.needed) == ("inconclusive", None)
    assert "edge" in judged.reason


def test_without_observers_the_claims_about_people_use_the_papers_images(tmp_path):
    data = world(True, 0, tmp_path)
    data.settings = StudySettings()
    for name, r in (("follow_sigma", 0.912), ("follow_l2", 0.873), ("track_l2", -0.216)):
        judged = verdict_on(CLAIMS[f"people_{name}"], data)
        assert (judged.count, judged.interval.estimate) == (31, pytest.approx(r, abs=1e-3))


SIGMA = np.arange(1.0, 13)
STEPS = np.arange(TIME_WINDOWS) + 0.5


def network_rows(weights, stimulus, system, value):
    names = {"weights": weights, "stimulus": stimulus, "system": system, "seed": np.arange(3)}
    same = dict.fromkeys(["tail_index_first", "kurtosis_first", "silent_first", "silent_last"], 0)
    pooled = {"straightness_change": value, "gaussian_distance_last": 2 * value}
    channel = {"tail_index_last": value, "tail_index_change": value / 2, "kurtosis_last": 9 * value}
    both = {"network": "a", "prefilter": False, "gaussian_kurtosis_last": value, **names, **same}
    return table(scope="pooled", **both, **pooled) + table(scope="channel", **both, **channel)


def exact_world():
    """Every condition has its own round number, so a claim that reads a wrong one is caught."""

    def maps(value, prefix=""):
        spread = np.resize([1, 1 + value], 12)  # each lies `value` from the others' median, or less
        columns = {
            "sigma": SIGMA,
            "l2_empirical": SIGMA * 10 * value,
            "l2_lambert": SIGMA * 10 * value * (1 + value),
            "exponent": spread,
            "loglog_exponent": spread**2,
            **dict.fromkeys(["tail_index", "energy_skewness", "linear_kurtosis"], value),
            **{"straightness": 2 * value, "lognormal_straightness": 0.99},
            **{"gaussian_distance": 3 * value, "energy_kurtosis": -4 * value},
            **{"linear_skewness": -5 * value, "energy_index": 1, "energy_ratio": 2},
            **{"normalized_index": 1 + value, "attended_index": 1 + 3 * value},
            **{"normalized_ratio": 2 + value, "attended_ratio": (2 + value) * (1 - value)},
            **{f"percentile_{share}": 2 * SIGMA for share in (85, 90, 95)},
        }
        return {prefix + name: x for name, x in columns.items()}

    def passing(count, name="plausible"):
        return np.where(np.arange(12) < count, name, "ruled out")

    circuits = {
        "source": "a",
        "sigma": np.resize([1, 3], 12),
        "rate_ratio": 1.01,
        "spiking_ratio": 0.98,
    }
    for i, time in enumerate(STEPS):
        circuits |= {f"spiking_error_{i}": time**-2, f"rate_error_{i}": 1}
    noise = {"from_sigma": passing(0), "searched": passing(3, "undecided")}
    noise |= {"pareto_from_sigma": passing(9), "pareto_searched": passing(12)}
    images = Columns(table(**maps(0.1), **maps(0.2, "scrambled_")))
    return SimpleNamespace(
        settings=StudySettings(),
        images=images,
        attended=images,
        noise=Columns(table(**maps(0.3), **noise)),
        tails=Columns(table(from_sigma=passing(3, "undecided"), searched=passing(6))),
        circuits=Columns(table(**circuits)),
        populations=Columns(table(seed=SIGMA, **{f"error_{n}": n**-0.5 for n in POPULATIONS})),
        regimes=lambda form: Columns(table(large_share=[0.1] * 3, small_share=len(form) / 10)),
        lateral=Columns(
            network_rows("trained", "natural", "torch", 0.1)
            + network_rows("untrained", "natural", "torch", 0.2)
            + network_rows("trained", "noise", "torch", 0.3)
            + network_rows("trained", "natural", "rate", 0.5)
        ),
    )


def halfway(step):
    """The median departure of values that alternate between 1 and 1 + step."""
    return (step + step / (1 + step)) / 2


SHUFFLED = pytest.approx(0, abs=0.9)  # of the order of zero, and far from the estimate
EXACT = {  # the estimate, and then each control's
    "heavy_tails": [0.1, 0.2, 0.3],
    "power_law_like": [0.2, 0.99, 0.4, 0.6],
    "power_law_from_sigma": [0.25, 0.75, 0],
    "power_law_tail": [0.5, 1, 0],
    "same_slope": [halfway(0.21), halfway(0.44), halfway(0.69)],
    "same_shape": [halfway(0.1), halfway(0.2), halfway(0.3)],
    "noise_gaussian_like": [0.9, 0.3],
    "noise_energy_gaussian": [1.2, 0.4],
    "noise_linear_gaussian": [1.5, 0.5],
    "l2_follows_sigma": [1, 1, 1],
    "ratio_constant": [0, 0, 0],
    "ratio_published": [1, pytest.approx(2.632, abs=1e-3), 2, 3],
    "lambert_predicts": [0.1, 0.1, 0.2],
    "people_follow_sigma": [pytest.approx(0.912, abs=1e-3), 1],
    "rate_equals_theory": [0.01, (2.03 + 1 - 1.01 / 3) / 2],
    "spiking_equals_theory": [0.02, (1.94 + 1 - 0.98 / 3) / 2],
    "error_falls_with_time": [-2, SHUFFLED],
    "error_falls_with_neurons": [-0.5, pytest.approx(0, abs=0.25)],
    "gain_by_field_formula": [0.6, 0],
    "gain_by_field_rate": [0.3, 0],
    "gain_by_field_spiking": [0.6, 0],
    "normalization_lightens_tail": [0.1, 0.3],
    "normalization_keeps_ratio": [0.05, 0.15],
    "attention_lengthens_tail": [0.2, 0.6],
    "attention_keeps_ratio": [-0.1, -0.3],
    "loops_look_power_law": [0.1, 0.2, 0.3],
    "loops_make_heavy_tails": [0.05, 0.1, 0.15],
    "untrained_gaussian_like": [0.4, 0.2],
    "untrained_stays_gaussian": [1.6, 0.8],
    "noise_stays_gaussian_like": [0.6, 0.2],
    "noise_stays_gaussian": [2.4, 0.8],
    "mapping_keeps_effect": [0.4, -0.05],
}


@pytest.mark.parametrize("name", EXACT)
def test_each_estimate_and_control_has_its_known_value(name):
    judged = verdict_on(CLAIMS[name], exact_world())
    found = [x.estimate for x in (judged.interval, *judged.controls.values())]
    assert found == [pytest.approx(x) if isinstance(x, int | float) else x for x in EXACT[name]]


def test_controls_that_borrow_from_other_images_lose_the_effect(tmp_path):
    data = world(True, 0, tmp_path)
    for row in data.images.rows:  # L2/σ varies widely, and Lambert W and the observers follow it
        row |= {"sigma": 1 + row["sigma"] / 100, "l2_lambert": row["l2_empirical"]}
    for name in ("l2_follows_sigma", "people_follow_l2", "lambert_predicts"):
        judged = verdict_on(CLAIMS[name], data)
        assert abs(judged.interval.estimate - next(iter(judged.controls.values())).estimate) > 0.3
    judged = verdict_on(CLAIMS["people_track_l2"], world(True, 0, tmp_path))
    assert abs(judged.controls["L2/σ shuffled among images"].estimate) < 0.4 < judged.interval.low


def test_the_random_chooser_mixes_the_three_percentiles(tmp_path):
    data = world(True, 0, tmp_path, images=2000)
    for row in data.images.rows:
        row |= {f"percentile_{85 + 5 * step}": row["sigma"] * (1 + step) for step in range(3)}
    spread = np.var(data.images["sigma"]) / np.mean(data.images["sigma"] ** 2)
    expected = np.sqrt(4 * spread / (4 * spread + 2 / 3))  # the factor has mean 2, variance 2/3
    chooser = verdict_on(CLAIMS["people_follow_sigma"], data).controls["a random chooser"]
    assert chooser.estimate == pytest.approx(expected, abs=0.03)
