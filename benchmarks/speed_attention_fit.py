"""Both fitters of attention beside SciPy scripts, on the same data and to the same optimum."""

import numpy as np
from accuracy_attention_fit import CONTRASTS
from accuracy_attention_fit import simulate as simulate_curves
from accuracy_attention_model import NEURON, RISING, simulate
from harness import best_time, report
from scipy import optimize, special

from ksigma.analysis.gain.curve import MODELS
from ksigma.analysis.gain.fit import fit_gain
from ksigma.analysis.gain.search import FINE, ROUGH
from ksigma.studies.attention.model.compare import fit_normalization
from ksigma.studies.attention.model.variant import Variant

THETA, X = np.arange(-180.0, 181), np.arange(-200.0, 201)


def bump(offsets, width):
    return np.exp(-0.5 * (offsets / width).clip(-13, 13) ** 2)  # subnormals would slow BLAS


def density(offsets, width):
    return bump(offsets, width) / (width * np.sqrt(2 * np.pi))


def full_model():
    """Each peer has its matrices and the stimulus drive ready; ksigma reads the design.

    The dense peer has one start, at the true values. The others have five, as ksigma does. The
    last also takes ksigma's shortcuts: a Jacobian in one batch, and full precision only for the
    best start.
    """
    truth = NEURON | {"scale": 2}
    data, _ = simulate(RISING, CONTRASTS, truth, "counts", 20, np.random.default_rng(0))
    counts = data["response"].reshape(20, 16).sum(axis=0)
    around, along = (THETA[:, None] - THETA + 180) % 361 - 180, X[:, None] - X
    over_theta, over_x = density(around, 60) @ bump(THETA, 1), density(along, 5) @ bump(X - 100, 5)
    drive, pool_theta, pool_x = (
        np.outer(over_theta, over_x),
        density(around, 360),
        density(along, 20),
    )
    own, pooled_theta = CONTRASTS * drive[180, 300], pool_theta[180] @ over_theta

    def dense(field, sigma):
        sheets = (contrast * drive * field for contrast in CONTRASTS)
        return np.array([(e / (pool_theta @ e @ pool_x + sigma))[180, 300] for e in sheets])

    def one_sheet(field, sigma):
        pooled = pool_theta[180] @ (drive * field) @ pool_x[300]
        return own * field[300] / (CONTRASTS * pooled + sigma)

    def separable(field, sigma):
        pooled = pooled_theta * (over_x * field) @ pool_x[300]
        return own * field[300] / (CONTRASTS * pooled + sigma)

    def deviations(mean):
        return np.sign(mean - counts) * np.sqrt(2 * special.kl_div(counts, mean))

    def starts(count):
        offsets = np.random.default_rng(0).uniform(-1, 1, (count, 5))
        offsets[0] = 0
        return np.log([*truth.values()]) + offsets

    def with_scipy(respond, count):
        def residuals(logs):
            gain, width, sigma, resting, scale = np.exp(logs)
            fields = (1 + (gain - 1) * bump(X - centre, width) for centre in (-100, 100))
            response = np.concatenate([respond(field, sigma) for field in fields])
            return deviations(20 * scale * (response + resting))

        found = [optimize.least_squares(residuals, start, method="lm") for start in starts(count)]
        return np.exp(min(found, key=lambda each: each.cost).x)

    weights = pooled_theta * over_x * pool_x[300]
    near = weights > 1e-18 * weights.max()
    offsets = np.r_[X[near], 100] - np.array([[-100], [100]])  # the neuron's own place is last
    weights, total, steps = weights[near], weights.sum(), 1e-7 * np.eye(6, 5, -1)

    def batch(logs):
        gain, width, sigma, resting, scale = np.exp(logs).T[..., None, None]
        rise = (gain - 1) * bump(offsets, width)
        pooled = total + rise[..., :-1] @ weights[:, None]
        response = own * (1 + rise[..., -1:]) / (CONTRASTS * pooled + sigma)
        return deviations((20 * scale * (response + resting)).reshape(len(logs), -1))

    def slopes(logs):
        residuals = batch(logs + steps)
        return (residuals[1:] - residuals[0]) / 1e-7

    def descend(start, tolerance):
        logs, _, outcome, *_ = optimize.leastsq(
            lambda logs: batch(logs[None])[0], start, (), slopes, True, True, tolerance
        )
        return outcome["fvec"] @ outcome["fvec"], tuple(logs)

    def batched():
        _, best = min(descend(start, ROUGH) for start in starts(5))
        return np.exp(descend(best, FINE)[1])

    def ours():
        fit = fit_normalization(data, RISING, Variant(free=list(NEURON)), likelihood="poisson").fit
        return [fit.value(name) for name in truth]

    for name, peer, repeats, target in (
        ("a dense NumPy model", lambda: with_scipy(dense, 1), 2, 10),
        (
            "one sheet a condition, pooled only at the neuron",
            lambda: with_scipy(one_sheet, 5),
            15,
            2,
        ),
        ("one-dimensional sums written for this design", lambda: with_scipy(separable, 5), 15, 2),
        ("those sums with the same shortcuts", batched, 15, 2),
    ):
        np.testing.assert_allclose(peer(), ours(), rtol=1e-4)
        peers = {f"SciPy around {name}": best_time(peer, repeats, warm_up=False)}
        report("One fit of the full model", best_time(ours, 15), peers, target)


def curves():
    """The peer has one good start for each model; ksigma has two to eight. No intervals."""
    rng = np.random.default_rng(0)
    groups = [simulate_curves("choices", 60, (1.6, 1, 0), rng)[0] for _ in range(20)]

    def with_scipy(data):
        def loss(values, free):
            full = np.zeros(7)
            full[free] = values
            (r_max, c50, n), lapse, (shift, gain) = np.exp(full[:3]), full[3], np.exp(full[4:6])
            attended = data["condition"]
            power = (data["contrast"] * shift**attended / c50) ** n
            sensitivity = r_max * gain**attended * power / (1 + power) + full[6] * attended
            p = ((1 - lapse) * special.ndtr(sensitivity / 2) + lapse / 2).clip(1e-12, 1 - 1e-12)
            return -(data["response"] @ np.log(p) + (60 - data["response"]) @ np.log1p(-p))

        start = np.r_[np.log([3, 0.12, 2]), 0.02, 0, 0, 0]
        bounds = np.array(3 * [(-6, 3)] + [(0, 0.1)] + 3 * [(-3, 3)])
        for effects in MODELS.values():
            free = np.array([True, True, True, True, *effects])
            optimize.minimize(loss, start[free], (free,), "L-BFGS-B", bounds=bounds[free])

    peer = best_time(lambda: [with_scipy(data) for data in groups], 3)
    ours = best_time(lambda: [fit_gain(**data) for data in groups], 3)
    report("20 fits of eight curves", ours, {"SciPy L-BFGS-B": peer}, 2)


if __name__ == "__main__":
    full_model()
    curves()
