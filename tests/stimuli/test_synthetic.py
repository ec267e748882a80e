import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from ksigma.stimuli import DifferenceOfGaussians, grating, phase_scramble, white_noise


@pytest.mark.parametrize("shape", [(40, 60), (41, 61)])
def test_scrambling_keeps_the_mean_and_the_spectrum_but_not_the_picture(photograph, shape):
    image = photograph[: shape[0], : shape[1]].astype(float)
    scrambled = phase_scramble(image, rng=0)
    assert scrambled.mean() == pytest.approx(image.mean())
    assert np.abs(np.fft.fft2(scrambled)) == pytest.approx(np.abs(np.fft.fft2(image)), abs=1e-6)
    assert np.abs(scrambled - image).mean() > 0.3 * image.std()


def test_a_grating_has_its_contrast_and_direction():
    stripes = grating((8, 12), wavelength=4, contrast=0.4)
    assert stripes[3, :4] == pytest.approx([0.7, 0.5, 0.3, 0.5])
    assert grating((12, 8), wavelength=4, contrast=0.4, orientation=90) == pytest.approx(stripes.T)


def test_white_noise_is_seeded_and_has_its_deviation():
    noise = white_noise((200, 200), deviation=0.2, rng=1)
    assert np.array_equal(noise, white_noise((200, 200), deviation=0.2, rng=1))
    assert (noise.mean(), noise.std()) == pytest.approx((0.5, 0.2), abs=0.004)


def test_the_prefilter_is_centre_minus_surround_on_each_image():
    images = np.random.default_rng(0).random((2, 20, 30))
    centre, surround = (gaussian_filter(images, width, radius=6, axes=(1, 2)) for width in (1, 2))
    assert DifferenceOfGaussians()(images) == pytest.approx(centre - surround, abs=1e-14)
