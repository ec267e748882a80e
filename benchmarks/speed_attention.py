"""The normalization model beside plain NumPy and SciPy."""

from functools import cache

import numpy as np
from harness import best_time, report
from scipy import fft, ndimage

from ksigma.circuits.attention.grid import Grid, Pool
from ksigma.circuits.attention.normalization import Normalization, normalize
from ksigma.circuits.attention.probe import contrast_table
from ksigma.circuits.attention.published import published_figures
from ksigma.circuits.attention.surround import pool_surround


def matrices(grid):
    """The four convolutions as matrices. Their tails are zero: subnormals would slow BLAS."""
    model, theta, x = Normalization(), grid.theta, grid.x
    return [
        (theta.weights(theta.points, pool.feature), x.weights(x.points, pool.space))
        for pool in (model.stimulation, model.suppression)
    ]


def dense(stimulus, attention, kernels):
    (drive_theta, drive_x), (pool_theta, pool_x) = kernels
    excitation = attention * (drive_theta @ stimulus @ drive_x)
    return excitation / (pool_theta @ excitation @ pool_x + 1e-6)


def by_halves(weights):
    """`weights @ values`, for an odd count, as two products with the even and the odd part."""
    middle = len(weights) // 2
    near, far = weights[middle:, middle:], weights[middle:, middle::-1]
    on_even, on_odd = (near + far) / 2, (near - far) / 2
    on_even[:, 0] /= 2

    def apply(values):
        upper, lower, result = values[middle:], values[middle::-1], np.empty(values.shape)
        even, odd = on_even @ (upper + lower), on_odd @ (upper - lower)
        np.add(even, odd, out=result[middle:])
        np.subtract(even, odd, out=result[middle::-1])
        return result

    return apply


def symmetric(stimulus, attention, products):
    (drive_theta, drive_x), (pool_theta, pool_x) = products
    excitation = attention * drive_theta(drive_x(stimulus.T).T)
    return excitation / (pool_theta(pool_x(excitation.T).T) + 1e-6)


def by_fft(stimulus, attention, spectra, length):
    def convolve(values, spectrum):
        shape = len(values), length
        return fft.irfft2(fft.rfft2(values, shape) * spectrum, shape)[:, : values.shape[1]]

    excitation = attention * convolve(stimulus, spectra[0])
    return excitation / (convolve(excitation, spectra[1]) + 1e-6)


def figures():
    """The peer takes ksigma's shortcuts: only the recorded neurons, and one-dimensional sums."""
    grid = Grid()
    (drive_theta, drive_x), (pool_theta, pool_x) = matrices(grid)
    thetas, xs = grid.theta.points, grid.x.points

    @cache
    def over_theta(centre):
        return drive_theta @ np.exp(-0.5 * (thetas - centre).clip(-13, 13) ** 2)

    @cache
    def over_x(centre, width):
        if abs(centre) + 13 * width < 200:  # clear of the ends, it is one wider Gaussian
            both = np.hypot(width, 5)
            return width / both * grid.x.bump(xs - centre, both)
        return grid.x.bump(xs - centre, width) @ drive_x

    def respond(scene, *, x=None, theta=0.0, contrasts=None):
        """The baseline is one more stimulus. Recorded neurons lie on the grid, so it indexes."""
        model, table = scene.model, contrast_table(scene, contrasts)
        levels = np.column_stack([table, np.full(len(table), model.modulated_baseline)])
        d_theta = np.array([*(over_theta(s.theta) for s in scene.stimuli), np.ones(len(thetas))])
        d_x = np.array([*(over_x(s.x, s.width) for s in scene.stimuli), np.ones(len(xs))])
        a_theta, a_x = scene.gains(thetas, xs)
        e_theta, e_x = d_theta[:, None] * a_theta, d_x[:, None] * a_x  # [stimulus, term, point]
        rows, column = (180 + np.atleast_1d(theta)).astype(int), int(200 + x)
        excitation = (e_theta[..., rows] * e_x[..., column, None]).sum(axis=1)
        pooled = ((e_theta @ pool_theta[rows].T) * (e_x @ pool_x[:, [column]])).sum(axis=1)
        response = (levels @ excitation) / (levels @ pooled + 1e-6)
        return np.squeeze(response) + model.unmodulated_baseline

    def theirs():
        over_theta.cache_clear()
        over_x.cache_clear()
        return published_figures(respond)

    for pair in zip(published_figures().values(), theirs().values(), strict=True):
        np.testing.assert_allclose(*([*curves.responses.values()] for curves in pair), 1e-9)
    ready = best_time(theirs, 15)
    peers = {
        "NumPy with the same shortcuts and ready matrices": ready,
        "the same, making its matrices": ready + best_time(lambda: matrices(grid), 15),
    }
    report("The nine figures' curves", best_time(published_figures, 15), peers, 2)


def sheet(features, positions, patch=False):
    grid = Grid(
        x_min=0, x_max=positions - 1, positions=positions, features=features, period=features
    )
    stimulus, attention = 1 + np.random.default_rng(0).random((2, features, positions))
    if patch:
        stimulus = np.outer(
            grid.theta.bump(grid.theta.points, 1), grid.x.bump(grid.x.points - 300, 5)
        )
    kernels, length = matrices(grid), fft.next_fast_len(positions + 160, real=True)
    lags = fft.fftfreq(length, 1 / length)
    spectra = [
        fft.rfft2(np.outer(theta[0], grid.x.density(lags, width)))
        for (theta, _), width in zip(kernels, (5, 20), strict=True)
    ]
    products = [[by_halves(weights) for weights in pair] for pair in kernels]
    peers = {
        "NumPy with ready matrices": lambda: dense(stimulus, attention, kernels),
        "the same by even and odd parts": lambda: symmetric(stimulus, attention, products),
        "SciPy FFT with ready spectra": lambda: by_fft(stimulus, attention, spectra, length),
    }
    for peer in peers.values():
        np.testing.assert_allclose(normalize(stimulus, attention), peer(), 1e-9, 1e-9)
    ours = best_time(lambda: normalize(stimulus, attention), repeats=15)
    times = {name: best_time(peer, repeats=15) for name, peer in peers.items()}
    report(
        f"normalize, {features} × {positions}, {'a patch' if patch else 'noise'}", ours, times, 2
    )


def surround(width):
    import cv2

    drive = np.random.default_rng(0).random((6, 321, 481), dtype=np.float32)
    mixing, side = np.full((6, 6), 1 / 6, np.float32), 2 * round(4.5 * width) + 1
    taper = [np.exp(-0.5 * (np.pi * width * np.arange(n) / n) ** 2) for n in drive.shape[1:]]
    taper = np.outer(*taper).astype(np.float32)
    taper[taper < 1e-10] = 0
    border = cv2.BORDER_REFLECT
    blurs = {
        "OpenCV": lambda: [
            cv2.GaussianBlur(d, (side, side), width, borderType=border) for d in drive
        ],
        "SciPy DCT": lambda: fft.idctn(fft.dctn(drive, axes=(1, 2)) * taper, axes=(1, 2)),
        "ndimage": lambda: ndimage.gaussian_filter(drive, (0, width, width), truncate=4.5),
    }
    peers = {
        n: best_time(lambda b=b: np.tensordot(mixing, b(), axes=1), 3) for n, b in blurs.items()
    }
    ours = best_time(lambda: pool_surround(drive, Pool(space=width, feature=360)))
    report(f"Image surround, width {width}", ours, peers, 2)


if __name__ == "__main__":
    figures()
    sheet(361, 401, patch=True)
    sheet(361, 401)
    sheet(181, 4001)
    surround(4)
    surround(20)
