import numpy as np
import pytest
from scipy import stats

from ksigma.analysis.intervals import confidence_interval
from ksigma.errors import InputError


@pytest.mark.parametrize("count", [7, 12, 51])
@pytest.mark.parametrize("confidence", [0.9, 0.98])
def test_the_intervals_are_scipys(count, confidence):
    values = np.random.default_rng(count).lognormal(size=count)
    peers = {
        "median": stats.quantile_test(values).confidence_interval(confidence),
        "mean": stats.ttest_1samp(values, 0).confidence_interval(confidence),
    }
    for statistic, expected in peers.items():
        assert confidence_interval(values, statistic, confidence)[1:] == pytest.approx(
            tuple(expected)
        )
    for hits in (0, 3, count):
        found = confidence_interval(1.0 * (np.arange(count) < hits), "proportion", confidence)
        expected = stats.binomtest(hits, count).proportion_ci(confidence)
        assert found == pytest.approx((hits / count, *expected))


def test_too_few_values_give_an_unbounded_interval():
    assert confidence_interval(np.arange(5.0), "median", 0.95) == (2, -np.inf, np.inf)
    assert confidence_interval(np.ones(1), "mean", 0.95) == (1, -np.inf, np.inf)


def test_values_must_suit_the_statistic():
    with pytest.raises(InputError, match="true or false"):
        confidence_interval(np.array([0.5]), "proportion", 0.95)
    with pytest.raises(InputError, match="finite"):
        confidence_interval(np.array([1, np.inf]), "mean", 0.95)
