import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ksigma.circuits.attention.inference import hierarchy, posterior
from ksigma.errors import InputError, NoResultError
from ksigma.studies.attention.bayes import enumerate_beliefs


def test_a_rare_cause_with_a_positive_test():
    assert posterior([0.9, 0.09], [0.01, 0.99])[0] == pytest.approx(0.009 / (0.009 + 0.0891))


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4), st.integers(2, 4))
def test_the_hierarchy_equals_enumeration(seed, patches, causes, features):
    rng = np.random.default_rng(seed)
    links, prior = rng.dirichlet(np.ones(features), causes), rng.dirichlet(np.ones(causes))
    likelihood = rng.random((patches, features))
    ours, exact = hierarchy(likelihood, links, prior), enumerate_beliefs(likelihood, links, prior)
    assert_allclose(ours.upper, exact.upper)
    assert_allclose(ours.lower, exact.lower)


def test_many_patches_and_ruled_out_causes_do_not_underflow():
    beliefs = hierarchy(np.tile([1e-200, 0], (50, 1)), np.eye(2), [0.5, 0.5])
    assert_allclose(beliefs.upper, [1, 0])
    assert_allclose(beliefs.lower[7], [1, 0])


def test_impossible_data_and_bad_links_are_refused():
    with pytest.raises(NoResultError, match="no posterior"):
        hierarchy(np.eye(2), np.eye(2), [0.5, 0.5])
    with pytest.raises(InputError, match="sum to 1"):
        hierarchy(np.eye(2), np.ones((2, 2)), [0.5, 0.5])
