import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import lambertw

from ksigma.analysis import lambert_crossings
from ksigma.errors import NoResultError, ParameterError


def touching(a, sigma):
    """The c at which the power law touches the Gaussian, at x = σ√a."""
    return (sigma * math.sqrt(a)) ** a * math.exp(-a / 2) / (sigma * math.sqrt(2 * math.pi))


@pytest.mark.parametrize("decade", range(-12, 13, 3))
@given(a=st.floats(0.3, 8), lower=st.floats(1e-4, 12))
def test_crossings_agree_with_a_root_finder(decade, a, lower):
    sigma = 10.0**decade
    c = touching(a, sigma) * math.exp(-lower)

    def gap(log_x):
        gaussian = -0.5 * (math.exp(log_x) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))
        return math.log(c) - a * log_x - gaussian

    middle = math.log(sigma * math.sqrt(a))
    roots = [math.exp(brentq(gap, middle, middle + reach, xtol=1e-14)) for reach in (-100, 10)]
    found = lambert_crossings(c, a, sigma)
    assert [found.l1, found.l2] == pytest.approx(roots, rel=1e-10, abs=0)


def test_l1_is_the_principal_branch_and_l2_the_lower_one():
    c, a, sigma = 0.05, 2.0, 1.5
    z = -((c * sigma * np.sqrt(2 * np.pi)) ** (2 / a)) / (a * sigma**2)
    expected = [np.sqrt(-a * sigma**2 * lambertw(z, branch).real) for branch in (0, -1)]
    found = lambert_crossings(c, a, sigma)
    assert [found.l1, found.l2] == pytest.approx(expected, rel=1e-12)


def test_a_z_that_underflows_still_gives_l2():
    l2 = lambert_crossings(1e-9, 0.01, 1.0).l2
    assert 1e-9 * l2**-0.01 == pytest.approx(
        np.exp(-(l2**2) / 2) / np.sqrt(2 * np.pi), rel=1e-10, abs=0
    )


def test_the_crossings_merge_where_the_curves_touch_and_then_vanish():
    found = lambert_crossings(touching(2, 3) * (1 - 1e-13), 2, 3)
    assert [found.l1, found.l2] == pytest.approx([3 * math.sqrt(2)] * 2, rel=1e-6)
    with pytest.raises(NoResultError, match="no crossing"):
        lambert_crossings(touching(2, 3) * 1.001, 2, 3)


@pytest.mark.parametrize("name", ["c", "a", "sigma"])
@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ParameterError, match=f"^{name} must"):
        lambert_crossings(**{"c": 0.1, "a": 2, "sigma": 1} | {name: value})
