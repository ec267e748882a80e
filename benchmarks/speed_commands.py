"""Every command as a user waits for it: cold, warm, and on a large input, with peak memory.

Cold means empty caches of numba's kernels and of Brian2's builds. Name commands to run only those.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import reference_data, time_ksigma
from PIL import Image
from skimage.data import coffee

from ksigma.analysis.saliency.observers import simulate_observers

RUNS = Path(__file__).parents[1] / "runs"


def photograph(folder, megapixels):
    """A mosaic of one photograph, so that it has detail at any size."""
    height, width = (round((megapixels * 1e6 * shape) ** 0.5) for shape in (2 / 3, 3 / 2))
    mosaic = np.tile(coffee(), (height // 400 + 1, width // 600 + 1, 1))[:height, :width]
    Image.fromarray(mosaic).save(folder / f"{megapixels}MP.jpg", quality=90)
    return folder / f"{megapixels}MP.jpg"


def pareto(folder, count):
    np.save(folder / f"{count}.npy", np.random.default_rng(0).pareto(1.5, count) + 1)
    return folder / f"{count}.npy"


def choices(folder):
    """A threshold run of the 200 photographs, and what 20 simulated observers chose on it."""
    photographs = reference_data() / "bsds500/images/train"
    time_ksigma("threshold", photographs, "--circuit", "none", out=folder / "thresholds")
    images = pd.read_csv(folder / "thresholds/results.csv")
    chosen = pd.DataFrame(simulate_observers(images["sigma"], 20), images["source"])
    rows = chosen.rename_axis(columns="observer").stack().rename("threshold")
    rows.to_csv(folder / "choices.csv")


# What a command needs from another, made before it is timed.
PREPARE = {
    "lateral map": lambda folder: time_ksigma("lateral", "train", out=folder / "trained"),
    "attention fit-model": lambda folder: time_ksigma(
        "attention", "plan", RUNS / "attention_plan.toml", out=folder / "plan"
    ),
    "observers": choices,
}


def jobs(folder):
    """For each command, a usual call and then larger ones."""
    data = reference_data()
    check, bsds = data / "bsds500/scorer_check", data / "bsds500"
    theory, jigo = ["threshold", "--circuit", "none"], data / "attention/jigo_carrasco_2020.csv"
    trained = folder / "trained"
    return {
        "simulate": {
            "the bundled photographs and movie": ["simulate"],
            "250 frames at all levels": ["simulate", data / "movies/bikes.mp4"],
        },
        "threshold": {
            "the bundled photographs": ["threshold"],
            "5 MP": ["threshold", photograph(folder, 5)],
            "50 MP": ["threshold", photograph(folder, 50)],
            "5 MP, no circuit": [*theory, folder / "5MP.jpg"],
            "50 MP, no circuit": [*theory, folder / "50MP.jpg"],
        },
        "tail": {
            "10,000 values": ["tail", pareto(folder, 10_000)],
            "500,000 values": ["tail", pareto(folder, 500_000)],
            "5 million values": ["tail", pareto(folder, 5_000_000)],
        },
        "spikes": {"an NWB file": ["spikes", data / "recordings/A8604-211122.nwb"]},
        "attention figures": {"all": ["attention", "figures"]},
        "attention run": {"a scene": ["attention", "run", RUNS / "attention_scene.toml"]},
        "attention fit": {
            "96 groups": ["attention", "fit", jigo, "--config", RUNS / "attention_fit.toml"]
        },
        "attention fit-model": {
            "the plan's simulated table": [
                "attention",
                "fit-model",
                folder / "plan/simulated.csv",
                "--config",
                RUNS / "attention_model.toml",
            ]
        },
        "attention plan": {"the example": ["attention", "plan", RUNS / "attention_plan.toml"]},
        "lateral train": {"bundled patches": ["lateral", "train"]},
        "lateral map": {"that network": ["lateral", "map", trained]},
        "lateral experiment": {"six small networks": ["lateral", "experiment"]},
        "lateral criticality": {"two small networks": ["lateral", "criticality"]},
        "boundaries": {
            "5 ready maps": ["boundaries", check / "maps", check / "groundTruth", "--maps"],
            "200 photographs": ["boundaries", bsds / "images/train", bsds / "groundTruth/train"],
        },
        "observers": {
            "4,000 choices": ["observers", folder / "thresholds", folder / "choices.csv"]
        },
        "replicate": {"the bundled photographs": ["replicate"]},
        "study": {"the bundled photographs": ["study"]},
        "sweep": {"15 cells": ["sweep", RUNS / "sweep_filter_scale.toml"]},
    }


def main(folder, chosen):
    for command, calls in jobs(folder).items():
        if chosen and command not in chosen:
            continue
        if command in PREPARE:
            PREPARE[command](folder)
        caches = {
            name: str(folder / command / name) for name in ("KSIGMA_CACHE", "NUMBA_CACHE_DIR")
        }
        for index, (name, arguments) in enumerate(calls.items()):
            line = f"{command}, {name}:"
            if index == 0:
                line += f" cold {time_ksigma(*arguments, environment=caches)[0]:.1f} s,"
            seconds, memory = time_ksigma(*arguments, environment=caches)
            print(f"{line} {seconds:.1f} s, {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
