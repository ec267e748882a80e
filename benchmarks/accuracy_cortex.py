"""The cortical circuits against their formulas, on BSDS500 photographs that no fit has seen.

Name the parts to run, or none for all: threshold, steps, local, adex, mechanisms, attention,
chain, trained, nengo. They take about ten minutes together.
"""

import sys

import numpy as np
from harness import reference_data
from PIL import Image

from ksigma.analysis import overlap
from ksigma.circuits import (
    V1,
    AttentionStage,
    EnergyStage,
    LateralNetwork,
    LateralStage,
    ThresholdStage,
    orientation_energy,
    probe,
    published_figures,
)
from ksigma.circuits.attention.cortical import CorticalNormalization
from ksigma.circuits.attention.published import away_and_attended, two_sides
from ksigma.circuits.attention.surround import blur
from ksigma.circuits.kernels import spread_points
from ksigma.circuits.threshold.cortical import CorticalCircuit
from ksigma.io.images import read_image
from ksigma.signals import Signal
from ksigma.stimuli.movies import EyeMovements, eye_movements

# The circuit's form was chosen with the first 100 training photographs in view. These are the rest.
PATHS = sorted((reference_data() / "bsds500/images/train").glob("*.jpg"))[100:]
WIRING = 7  # calibration used another


def picture(path, small=False):
    grey = np.asarray(read_image(path), np.float32)
    grey = np.ascontiguousarray(grey.T if len(grey) > grey.shape[1] else grey)
    return np.asarray(Image.fromarray(grey).resize((160, 107), Image.LANCZOS)) if small else grey


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=np.float64)))


def maps(count, low=0.004, high=0.4):
    """Energy maps with log σ spread evenly. Every other one is of a reduced picture."""
    for index, sigma in enumerate(np.geomspace(low, high, count)):
        energy = orientation_energy(picture(PATHS[index], small=index % 2))
        yield index, energy * np.float32(sigma / rms(energy)), sigma


def spread(errors):
    sizes = np.abs(errors)
    return (
        f"median {np.median(sizes):.1%}, 95th percentile {np.percentile(sizes, 95):.1%}, "
        f"worst {sizes.max():.1%}, bias {np.median(errors):+.1%}"
    )


def show(name, errors, overlaps):
    shared = f"overlap median {np.median(overlaps):.3f}, worst {np.min(overlaps):.3f}"
    print(f"{name}: error of θ {spread(errors)}; {shared}", flush=True)


def worst(found, wanted):
    return f"{np.abs(found - wanted).max() / wanted.max():.1%} of full scale"


def score(result, energy, sigma):
    truth = result.on_sheet(energy) > result.k * sigma
    return result.estimate / sigma - 1, overlap(result.on_sheet(result.detected), truth)


def threshold(count=60, **fields):
    """Five showings of 200 ms are one unbroken second, as the cells cannot tell them apart."""
    circuit = CorticalCircuit(duration=0.2, wiring_seed=WIRING, **fields)
    for k in (1, 2.66):
        rows, fastest, flagged = [], [], 0
        for seed, energy, sigma in maps(count):
            results = circuit.run_sequence([energy] * 5, k=k, seed=seed, record=True)
            rows.append([score(results[at], energy, sigma) for at in (1, 4)])
            fastest.append({name: s.rates.max() for name, s in results[1].spikes.items()})
            flagged += not results[1].converged
        for at, when in enumerate(("400 ms", "1 s")):
            show(f"k = {k}, {when}", *np.array(rows)[:, at].T)
        print(f"  {flagged} of {count} runs are flagged; their errors count all the same")
        for name in fastest[0]:
            rates = [row[name] for row in fastest]
            print(
                f"  fastest {name} cell: median {np.median(rates):.0f}, worst {max(rates):.0f} Hz"
            )
        blank = circuit.replace(duration=1).run(np.zeros((107, 160)), k=k, record=True)
        print("  spikes in a blank second:", {n: len(s.times) for n, s in blank.spikes.items()})


def adex():
    threshold(20, neuron="adex")


def steps(count=20):
    """The worst of the four 50 ms windows from 200 to 400 ms after the step."""
    circuit = CorticalCircuit(duration=0.05, window=0.05, sheet=4300, wiring_seed=WIRING)
    for name, order in (("up", 1), ("down", -1)):
        errors = []
        for seed, energy, sigma in maps(count, high=0.04):
            before, after = (1, 10)[::order]
            shown = [before * energy] * 10 + [after * energy] * 8
            results = circuit.run_sequence(shown, k=(1, 2.66)[seed // 2 % 2], seed=seed)
            errors.append(max((r.estimate / (after * sigma) - 1 for r in results[14:]), key=abs))
        print(f"Tenfold step {name}, from 200 ms on: {spread(errors)}")


def local(count=8):
    for width in (40, 20, 13):
        circuit, errors, overlaps = CorticalCircuit(pool_width=width, wiring_seed=WIRING), [], []
        for seed, path in enumerate(PATHS[:count]):
            energy = orientation_energy(picture(path, small=True))
            theta, result = np.sqrt(blur(energy**2, width)), circuit.run(energy, seed=seed)
            errors.append(np.median(np.abs(result.theta_map / theta - 1)))
            overlaps.append(overlap(result.detected, energy > theta))
        print(
            f"Local pools of {width} pixels: median error of θ(x, y) {np.median(errors):.1%}, in "
            f"the worst picture {max(errors):.1%}; overlap median {np.median(overlaps):.3f}"
        )


def mechanisms(count=12):
    print("Exponents with the loops open: {:.2f} and {:.2f}".format(*CorticalCircuit().exponents()))
    for without in ((), ("square",), ("root",), ("gain",), ("adaptation",), ("scaling",)):
        circuit = CorticalCircuit(without=without, sheet=4300, wiring_seed=WIRING)
        errors, overlaps = np.transpose(
            [score(circuit.run(energy, seed=i), energy, sigma) for i, energy, sigma in maps(count)]
        )
        show(f"Without {(*without, 'nothing')[0]}", errors, overlaps)


def attention():
    contrasts = np.geomspace(2e-4, 2e-2, 7)  # two decades around half of the highest response
    for name, width in (("large", 30), ("small", 3)):
        scenes = away_and_attended(two_sides(5), width).values()
        wanted = np.array([probe(scene, x=100, contrasts=contrasts) for scene in scenes])
        for seed in range(2):
            circuit = CorticalNormalization(seed=seed, wiring_seed=seed)
            found = np.array([circuit.probe(scene, x=100, contrasts=contrasts) for scene in scenes])
            gains = [f"{r[1, at] / r[0, at] - 1:+.0%}" for at in (2, -1) for r in (found, wanted)]
            print(
                f"Attention, {name} field: worst error {worst(found, wanted)}"
                "; attention adds {} (formula {}) at low contrast and {} ({}) at "
                "high".format(*gains)
            )
    wanted, found = published_figures(), published_figures(CorticalNormalization().probe)
    for name, curves in wanted.items():
        truth, ours = (np.array([*c.responses.values()]) for c in (curves, found[name]))
        print(f"Figure {name}: worst error {worst(ours, truth)}")


def chain(count=5):
    attend = AttentionStage(attention=[{"x": 60, "y": 50, "width": 20, "peak": 3}])
    middles = {"": [], "attention": [attend], "lateral": [LateralStage()]}
    middles["lateral, attention"] = [LateralStage(), attend]
    movie = eye_movements(picture(PATHS[0]), EyeMovements(window=(107, 160), duration=2.0))
    for name, middle in middles.items():
        model = V1([EnergyStage(), *middle, ThresholdStage()])
        for kind, stimuli in (
            ("pictures", [picture(path, small=True) for path in PATHS[:count]]),
            ("a movie", [movie]),
        ):
            errors, overlaps = [], []
            for stimulus in stimuli:
                wanted, found = model.run(stimulus), model.run(stimulus, level="spiking")
                errors += [*np.nan_to_num(found.theta / wanted.theta - 1, nan=np.inf)]
                overlaps += map(overlap, found.salient, wanted.salient)
            show(f"Chain [{name}] on {kind}", errors, overlaps)


def trained(count=5):
    """A small LC-CNN that was trained under Dale's law, with each test patch shown for 2 s."""
    from ksigma.stimuli import Data, load_dataset
    from ksigma.training import Architecture, Schedule, train

    dataset = load_dataset(Data(size=16, patches=300))
    architecture = Architecture(channels=8, afferent_size=5, lateral_size=5, dale=True)
    model = train(dataset, architecture, Schedule(epochs=8, learning_rate=0.02), seed=0)
    stage, rows = LateralStage(network=LateralNetwork(**model.export())), []
    for image in model.standardized(dataset.test.images[:count]).numpy():
        runs = (stage, "formula"), (stage, "spiking"), (stage.replace(gain=0), "formula")
        wanted, *others = (
            V1([each]).run(Signal.of(image, step=2.0), level=level).outputs[-1].values
            for each, level in runs
        )
        rows.append([np.linalg.norm(x - wanted) / np.linalg.norm(wanted) for x in others])
    for name, errors in zip(
        ("in spikes", "without lateral weights"), np.transpose(rows), strict=True
    ):
        print(f"Trained Dale network {name}: distance from its steady state {spread(errors)}")


def nengo_theta(energy, radius, seed):
    """Nengo's least-squares decoders for the square and the root, and a detector at each pixel."""
    import nengo
    from nengo.dists import Choice, Uniform

    rng, circuit = np.random.default_rng(seed), CorticalCircuit()
    rows, columns = (spread_points(circuit.encoders, rng).T * energy.shape).astype(int).T
    tuning = {"encoders": Choice([[1]]), "max_rates": Uniform(100, 200), "seed": seed}
    with nengo.Network() as template:  # 1,000 kinds of squaring neuron; the pixels share them out
        levels = rng.random((2500, 1)) ** 3
        kinds = nengo.Ensemble(
            1000, 1, intercepts=rng.random(1000) ** 2 * 0.95, eval_points=levels, **tuning
        )
        squaring = nengo.Connection(kinds, nengo.Node(size_in=1), function=np.square)
    with nengo.Simulator(template, progress_bar=False) as built:
        copies = circuit.encoders // 1000
        gain, bias = (np.tile(x, copies) for x in (built.data[kinds].gain, built.data[kinds].bias))
        decoders = np.tile(built.data[squaring].weights, copies) / copies
    peak = 20 * radius  # the largest response that a squaring neuron can represent
    with nengo.Network(seed=seed) as network:
        squares = nengo.Ensemble(len(gain), 1, gain=gain, bias=bias)
        nengo.Connection(nengo.Node(energy[rows, columns] / peak), squares.neurons, synapse=None)
        small = rng.random(1000) ** 4
        root = nengo.Ensemble(
            1000, 1, intercepts=0.95 * small, eval_points=small[:, None], **tuning
        )
        nengo.Connection(
            squares.neurons, root, transform=decoders * (peak / radius) ** 2, synapse=0.05
        )
        detectors = nengo.Ensemble(
            energy.size, 1, gain=[1e3] * energy.size, bias=[1] * energy.size, encoders=Choice([[1]])
        )
        nengo.Connection(nengo.Node(energy.ravel() / radius), detectors.neurons, synapse=None)
        nengo.Connection(root, detectors, function=np.sqrt, transform=-1, synapse=0.03)
        spikes = nengo.Probe(detectors.neurons)
    with nengo.Simulator(network, progress_bar=False) as simulator:
        simulator.run(0.4)
    fired = simulator.data[spikes][-100:].astype(bool).mean(axis=0) > 0.125  # half of the time
    return np.quantile(energy, 1 - fired.mean()), fired.reshape(energy.shape)


def nengo(count=10):
    """Nengo's network has no gain control, so its radius is set to suit each range of σ."""
    circuit = CorticalCircuit(wiring_seed=WIRING)
    for low, high in ((0.004, 0.4), (0.03, 0.06)):
        rows = []
        for seed, sigma in enumerate(np.geomspace(low, high, count)):
            energy = orientation_energy(picture(PATHS[seed], small=True))
            energy *= sigma / rms(energy)
            theta, fired = nengo_theta(energy, 1.1 * high, seed)
            ours = score(circuit.run(energy, seed=seed), energy, sigma)
            rows.append([ours, (theta / sigma - 1, overlap(fired, energy > sigma))])
        for name, (errors, overlaps) in zip(
            ("ksigma", "Nengo"), np.transpose(rows, (1, 2, 0)), strict=True
        ):
            show(f"σ from {low} to {high}, {name}", errors, overlaps)


if __name__ == "__main__":
    parts = threshold, steps, local, adex, mechanisms, attention, chain, trained, nengo
    for part in parts:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
            sys.stdout.flush()
