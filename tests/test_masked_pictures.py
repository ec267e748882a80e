"""Whatever takes a picture gives the same inside a frame as for the picture alone."""

import numpy as np
import pytest
from PIL import Image

from ksigma.analysis import response_shape, sparseness
from ksigma.circuits import (
    V1,
    AttentionStage,
    EnergyStage,
    ThresholdStage,
    find_contours,
    normalize_energy,
    orientation_channels,
    orientation_energy,
)
from ksigma.circuits.frontends.contour_baselines import canny_contours, energy_contours
from ksigma.stimuli import (
    DifferenceOfGaussians,
    bundled_photographs,
    phase_scramble,
    read_colour,
    read_image,
)

TOP, LEFT = 9, 14
INSIDE = ..., slice(TOP, -TOP), slice(LEFT, -LEFT)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("framed")
    with Image.open(bundled_photographs()[3]) as image:
        pixels = np.asarray(image)[::3, ::3]
    margins = (TOP, TOP), (LEFT, LEFT), (0, 0)
    Image.fromarray(pixels).save(folder / "plain.png")
    Image.fromarray(np.pad(pixels, margins, constant_values=255)).save(folder / "framed.png")
    return folder / "plain.png", folder / "framed.png"


def normalized(image):
    gain = np.ones(image.shape)
    gain[: len(gain) // 2] = 3
    return normalize_energy(orientation_channels(image), gain).response.sum(axis=0)


@pytest.mark.parametrize(
    ("read", "function"),
    [
        (read_colour, lambda image: find_contours(image).response),
        (read_colour, lambda image: V1().respond(image).values),
        (read_image, lambda image: find_contours(image).response),
        (read_image, lambda image: V1().respond(image).values),
        (read_image, canny_contours),
        (read_image, lambda image: energy_contours(image)[1]),
        (read_image, normalized),
        (read_image, DifferenceOfGaussians()),
        (read_image, lambda image: phase_scramble(image, rng=0)),
    ],
)
def test_a_frame_changes_no_response_and_is_masked(files, read, function):
    plain, framed = (function(read(path)) for path in files)
    assert np.ptp(plain) > 0
    assert np.asarray(framed)[INSIDE] == pytest.approx(plain, rel=1e-5)
    assert np.ma.count(framed) == plain.size


def test_a_frame_changes_no_statistic(files):
    plain, framed = (find_contours(read_colour(path)) for path in files)
    assert framed.as_row() == pytest.approx(plain.as_row())
    plain, framed = (orientation_energy(read_image(path)) for path in files)
    assert response_shape(framed).as_row() == pytest.approx(response_shape(plain).as_row())
    assert sparseness(framed) == pytest.approx(sparseness(plain))


def test_attention_keeps_its_place_in_a_framed_picture(files):
    def respond(path, x, y):
        attention = AttentionStage(attention=[{"x": x, "y": y, "width": 8, "peak": 4}])
        model = V1([EnergyStage(), attention, ThresholdStage()])
        return np.asarray(model.respond(read_image(path)).values)

    framed = respond(files[1], 60 + LEFT, 40 + TOP)
    assert framed[INSIDE] == pytest.approx(respond(files[0], 60, 40), rel=1e-5)


def test_a_frame_can_be_kept(files):
    kept = read_colour(files[1], keep_border=True)
    assert not np.ma.is_masked(kept)
    assert find_contours(kept).salient[TOP - 2 : TOP + 2].any(axis=0).mean() > 0.5
