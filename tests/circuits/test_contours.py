import numpy as np
import pytest
from scipy import ndimage, special
from skimage import feature

from ksigma.analysis.boundaries.scores import match_boundaries, score_boundaries
from ksigma.circuits.frontends.contour_baselines import Canny, canny_contours, energy_contours
from ksigma.circuits.frontends.contour_edges import (
    EdgeCells,
    Planes,
    Units,
    edge_response,
    odd_cells,
)
from ksigma.circuits.frontends.contour_facilitation import ContourLinks
from ksigma.circuits.frontends.contours import ContourModel, contour_features, find_contours
from ksigma.errors import InputError
from ksigma.io.images import read_colour, read_image
from ksigma.io.sources import bundled_photographs
from ksigma.io.truth import read_truth

Y, X = np.indices((120, 160))
DISC = np.hypot(Y - 60, X - 80) < 35
OUTLINE = DISC ^ ndimage.binary_erosion(DISC)
NOISE = np.random.default_rng(0).normal(size=DISC.shape)


@pytest.fixture(scope="module")
def photograph():
    return read_colour(bundled_photographs()[0])[:240:2, 100:420:2]


def best_f(contours, tolerance=0.015):
    return match_boundaries(contours / (contours.max() or 1), OUTLINE, tolerance=tolerance).best.f


def units_at(y, x, normal):
    order = np.lexsort((x, y))
    normal = np.broadcast_to(np.float32(normal), len(y))
    return Units((120, 400), y[order], x[order], normal[order], np.ones(len(y), np.float32))


def test_odd_cells_are_gaussian_derivatives():
    plane = ndimage.gaussian_filter(NOISE, 2).astype(np.float32)
    expected = [4 * ndimage.gaussian_filter(plane, 4, order=order) for order in ((1, 0), (0, 1))]
    np.testing.assert_allclose(odd_cells(plane, 4), expected, atol=0.03 * np.max(expected))
    along_x = units_at(np.array([0, 40]), np.array([7, 159]), 0)
    across, along = Units(plane.shape, *list(vars(along_x).values())[1:]).odd_cells(plane, 4)
    np.testing.assert_allclose([along, across], odd_cells(plane, 4)[:, [0, 40], [7, 159]], 1e-4)


@pytest.mark.parametrize("degrees", [0, 30, 90, 125])
def test_the_preferred_angle_is_across_the_edge(degrees):
    angle = np.radians(degrees)
    image = 2 + np.tanh((X - 80) * np.cos(angle) + (Y - 60) * np.sin(angle))
    normal = edge_response(Planes.of(image, 2), EdgeCells())[1][60, 80]
    assert abs(np.sin(normal - angle)) < 0.03


def test_texture_around_an_edge_suppresses_it():
    def response(clutter, surround):
        image = np.clip(0.4 + 0.2 * (X >= 80) + clutter * NOISE * (abs(X - 80) > 5), 0, 1)
        image[0, 0] = 1
        cells = EdgeCells(surround=surround, texture=0)
        return edge_response(Planes.of(image, 2), cells)[0][:, 80].mean()

    assert response(0.15, 8) < 0.85 * response(0, 8)
    assert response(0.15, 0) == pytest.approx(response(0, 0), rel=0.03)


def test_facilitation_on_a_straight_line_is_a_geometric_series():
    x = np.arange(301)
    total = ContourLinks(units_at(0 * x + 5, x, np.pi / 2)).gather(np.ones(301), 40, 1)
    w = np.exp(-1 / 40)
    np.testing.assert_allclose(total, 1 + w * (2 - w**x - w ** (300 - x)) / (1 - w), rtol=1e-4)


def test_facilitation_is_the_steady_state_of_its_dynamics(photograph):
    units, _ = contour_features(photograph, ContourModel())
    field, drive = ContourLinks(units), units.response.astype(float)
    onward, link, arrived = field._next_end, field._strengths(10, 1), np.zeros(2 * drive.size)
    for _ in range(400):
        arrived += 0.5 * (link * (drive[onward // 2] + arrived[onward]) - arrived)
    expected = drive + arrived[0::2] + arrived[1::2]
    np.testing.assert_allclose(field.gather(drive, 10, 1), expected, rtol=1e-3)


def test_aligned_units_help_each_other_across_gaps_and_around_curves():
    def support(y, x, normal):
        return ContourLinks(units_at(y, x, normal)).gather(np.ones(len(x)), 40, 1)

    x = np.arange(0, 300, 3)
    assert support(0 * x, x, np.pi / 2).max() > 20
    assert support(0 * x, x, 0).max() == 1  # side by side, like the rungs of a ladder
    y, x = np.nonzero(OUTLINE)
    assert support(y, x, np.arctan((y - 60) / (x - 80 + 1e-9))).min() > 45


def test_a_disc_in_noise_gives_its_outline():
    found = find_contours(np.clip(0.4 + 0.2 * DISC + 0.02 * NOISE, 0, 1))
    assert best_f(found.salient) > 0.95
    assert found.theta == pytest.approx(3 * np.sqrt(np.mean(found.response**2)))


def test_colour_alone_makes_a_contour():
    change = 0.1 * np.array([0.59, -0.3, 0])  # no change in the model's luminance
    image = (0.6 + DISC[..., None] * change + 0.01 * NOISE[..., None]) ** 2
    assert best_f(find_contours(image).response) > 0.95
    assert best_f(find_contours(image, ContourModel(edges={"colour": 0})).response) < 0.5


@pytest.mark.parametrize("colour", [2, 100])
def test_a_drawing_in_two_pure_colours(colour):
    image = np.where(DISC[..., None], [255, 0, 0], [0, 255, 40])
    assert best_f(find_contours(image, ContourModel(edges={"colour": colour})).salient) > 0.9


def test_texture_alone_makes_a_contour():
    image = np.clip(0.5 + np.where(DISC, 0.1, 0.01) * NOISE, 0, 1)
    assert best_f(find_contours(image).response, 0.025) > 0.8
    assert best_f(canny_contours(image), 0.025) < 0.6


def test_units_and_grey_layout_do_not_matter(photograph):
    expected = find_contours(photograph).response
    np.testing.assert_allclose(find_contours(photograph * 4096).response, expected, atol=1e-6)
    grey = photograph[..., 1]
    assert np.array_equal(
        find_contours(grey).response, find_contours(np.dstack([grey] * 3)).response
    )


def test_the_features_are_what_the_weights_multiply(photograph):
    model = ContourModel()
    units, terms = contour_features(photograph, model)
    total = sum(weight * terms[name] for name, weight in model.weights)
    expected = units.draw(special.expit(total))
    np.testing.assert_allclose(find_contours(photograph).response, expected, atol=1e-5)


@pytest.mark.parametrize("level", [0, 0.5])
def test_a_blank_image_has_no_contours(level):
    image = np.full((20, 30), level)
    assert not find_contours(image).salient.any()
    assert not canny_contours(image).any()


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (NOISE, "negative"),
        (np.ones((3, 50, 50)), "RGB"),
        (np.ones((4, 50)), "smaller"),
        (NOISE * np.nan, "NaN"),
    ],
)
def test_an_unusable_image_is_named(image, message):
    with pytest.raises(InputError, match=message):
        find_contours(image)


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_cutting_the_canny_map_is_canny(photograph, share):
    grey = photograph.mean(axis=2)
    smooth = ndimage.gaussian_filter(grey, 2)
    gradient = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
    upper = share * gradient[feature.canny(grey, 2, 0, 0, mode="reflect")].max()
    expected = feature.canny(grey, 2, upper / 2, upper, mode="reflect")
    np.testing.assert_array_equal(canny_contours(grey, Canny(sigma=2, low=0.5)) >= share, expected)


def test_the_ridges_of_the_energy_follow_an_outline():
    energy, contours = energy_contours(DISC)
    assert best_f(contours) > 0.95
    assert np.count_nonzero(contours > energy.max() / 4) < 1.5 * OUTLINE.sum()


def test_the_model_beats_canny_on_photographs(reference_data):
    paths = sorted((reference_data / "bsds500/images/train").glob("*.jpg"))[:100:10]
    truths = [read_truth(reference_data / f"bsds500/groundTruth/train/{p.stem}.mat") for p in paths]
    ours = [find_contours(read_colour(path)).response for path in paths]
    canny = [canny_contours(read_image(path)) for path in paths]
    ours, canny = (score_boundaries(maps, truths, thresholds=9).ods for maps in (ours, canny))
    assert ours > max(0.68, canny + 0.07)


@pytest.mark.parametrize("detect", [find_contours, canny_contours, energy_contours])
def test_a_huge_photograph_is_refused_before_any_work(detect):
    with pytest.raises(InputError, match="70,000,000 pixels, past the limit"):
        detect(np.broadcast_to(np.nan, (7000, 10_000)))
