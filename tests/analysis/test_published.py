"""The paper's 31 points, and its log-log pictures as numbers."""

import numpy as np
import pytest
from scipy import stats

from ksigma.analysis.lines import fit_line
from ksigma.analysis.saliency.loglog import log_log_histogram, matched_lognormal
from ksigma.analysis.saliency.published import choose_at_random, given_sigma, published_thresholds
from ksigma.analysis.saliency.threshold import DEFAULT_K, PUBLISHED_K
from ksigma.errors import NoResultError


def test_the_points_give_the_published_line_and_the_default_k():
    paper = published_thresholds()
    line = fit_line(paper.sigma, paper.human_theta)
    assert (round(line.slope, 2), line.points) == (PUBLISHED_K, 31)
    assert line.intercept == pytest.approx(-2176.69, abs=6)  # the points were read to 6 units
    assert np.median(paper.human_theta / paper.sigma) == pytest.approx(DEFAULT_K, abs=0.01)
    assert np.count_nonzero(PUBLISHED_K * paper.sigma > paper.human_theta) == 30


def test_the_shipped_points_are_the_reference_ones(reference_data):
    paper = published_thresholds()
    reference = np.loadtxt(reference_data / "paper/figure2.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal([paper.sigma, paper.l2, paper.human_theta], reference.T)


def test_a_line_agrees_with_scipy_and_skips_missing_points():
    x, y = np.random.default_rng(0).lognormal(size=(2, 20))
    theirs = stats.linregress(x, y)
    ours = fit_line(np.append(x, 1), np.append(y, np.nan))
    assert ours == pytest.approx((theirs.slope, theirs.intercept, theirs.rvalue, 20))
    np.testing.assert_allclose(given_sigma(3 * x**0.7, x), 1)
    with pytest.raises(NoResultError, match="three or more"):
        fit_line(x[:2], y[:2])


def test_the_random_chooser_takes_each_option_of_its_own_image_equally_often():
    offered = 10 * np.arange(3000)[:, None] + np.arange(3)
    chosen = choose_at_random(offered, 0)
    np.testing.assert_array_equal(chosen // 10, np.arange(3000))
    np.testing.assert_allclose(np.bincount(chosen % 10), 1000, atol=80)


def test_a_power_law_is_straight_and_has_its_exponent():
    centres = np.arange(30) + 0.5
    values = np.repeat(centres, np.rint(1e5 * centres**-1.5).astype(int))
    histogram = log_log_histogram(np.append(values, 30), bins=30)
    assert (histogram.exponent, histogram.straightness) == pytest.approx((1.5, 1), abs=1e-3)


@pytest.mark.parametrize("law", [stats.norm(0, 3), stats.expon(), stats.lognorm(1.5)])
@pytest.mark.parametrize("scale", [1, 1e-9])
def test_the_numbers_agree_with_numpy_and_scipy_and_ignore_zeros(law, scale):
    values = law.rvs(5000, random_state=0)
    sizes, ours = np.abs(values), log_log_histogram(scale * np.r_[values, np.zeros(999)], bins=100)
    density, edges = np.histogram(sizes, 100, (0, sizes.max()), density=True)
    line = stats.linregress(
        *np.log([(edges[1:] + edges[:-1]) / 2, density + 1e-300])[:, density > 0]
    )
    distance = stats.kstest(sizes, stats.halfnorm(0, np.sqrt(np.mean(sizes**2))).cdf).statistic
    assert list(ours.as_row().values()) == pytest.approx([-line.slope, line.rvalue**2, distance])
    np.testing.assert_allclose(ours.density * scale, density[density > 0])


def test_the_lognormal_control_has_the_mean_and_sigma_of_the_responses():
    values = np.random.default_rng(0).exponential(3, 200_000)
    control = matched_lognormal(values, 1)
    assert (control.mean(), np.mean(control**2)) == pytest.approx((3, 18), rel=0.03)
    assert abs(stats.skew(np.log(control))) < 0.02


@pytest.mark.parametrize("values", [np.zeros(50), np.arange(50) % 3])
def test_too_few_levels_have_no_line(values):
    with pytest.raises(NoResultError):
        log_log_histogram(values)
