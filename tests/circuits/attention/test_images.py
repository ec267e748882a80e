import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from ksigma.circuits.attention.grid import Pool
from ksigma.circuits.attention.images import (
    ImageAttention,
    ImageNormalization,
    image_attention,
    map_attention,
    normalize_energy,
)
from ksigma.circuits.attention.surround import pool_surround
from ksigma.errors import InputError, ParameterError

ENERGY = np.random.default_rng(0).random((4, 40, 50)).astype(np.float32) ** 4


@given(st.floats(0.2, 80), st.floats(5, 400), st.integers(1, 60), st.integers(1, 6))
def test_the_surround_is_a_reflected_gaussian(space, feature, height, orientations):
    drive = np.random.default_rng(0).random((orientations, height, 37)) ** 20
    apart = np.abs(np.subtract.outer(*2 * [np.arange(orientations) * 180 / orientations]))
    mixing = np.exp(-0.5 * (np.minimum(apart, 180 - apart) / feature) ** 2)
    blurred = ndimage.gaussian_filter(drive, (0, space, space), truncate=8)
    exact = np.tensordot(mixing / mixing.sum(axis=1), blurred, axes=1)
    pooled = pool_surround(drive, Pool(space=space, feature=feature))
    assert_allclose(pooled, exact, atol=1e-4 * exact.max(), rtol=0)
    assert pooled.min() >= 0


def test_a_uniform_drive_gives_the_reduced_formula_up_to_the_border():
    model = ImageNormalization(sigma=0.5, exponent=2, adapt=False)
    response = normalize_energy(np.full((3, 30, 30), 2, np.float32), 3, model=model).response
    assert response.dtype == np.float32
    assert_allclose(response, 12 / 12.25, rtol=1e-5)


def test_adaptation_discounts_contrast_and_leaves_a_blank_image_silent():
    assert_allclose(
        normalize_energy(1e-9 * ENERGY).response, normalize_energy(ENERGY).response, rtol=1e-5
    )
    assert not normalize_energy(0 * ENERGY).response.any()


def test_attention_raises_its_place_and_orientation_and_lowers_their_neighbours():
    field = ImageAttention(x=30, y=10, theta=135, width=4, feature_width=15, peak=3)
    gain = image_attention([field], ENERGY.shape)
    assert np.unravel_index(gain.argmax(), gain.shape) == (3, 10, 30)
    assert gain.max() == pytest.approx(3)
    assert gain[0, 10, 30] == pytest.approx(gain[2, 10, 30])  # 135° is as near to 0° as to 90°
    change = normalize_energy(ENERGY, gain).response / normalize_energy(ENERGY).response
    assert change[3, 10, 30] > 2.5
    assert change[1, 10, 30] < 1


def test_a_mask_becomes_a_field_from_one_to_the_peak():
    mask = np.zeros((20, 20), bool)
    assert_allclose(map_attention(mask), 1)
    mask[10, 10] = True
    assert_allclose(map_attention(mask, peak=4), 1 + 3 * mask)
    assert map_attention(mask, peak=4, width=2)[10, 12] == pytest.approx(1 + 3 * np.exp(-0.5))


def test_bad_input_is_named():
    with pytest.raises(ParameterError, match=r"attention\.0\.y"):
        image_attention([ImageAttention(y=45)], ENERGY.shape)
    with pytest.raises(ParameterError, match="width"):
        map_attention(ENERGY[0], width=-1)
    with pytest.raises(InputError, match="3 dimensions"):
        normalize_energy(ENERGY[0])
