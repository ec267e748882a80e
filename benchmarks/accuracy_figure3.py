"""Find whether the paper's Figure 3 appears, and what it depends on.

    python benchmarks/accuracy_figure3.py RUN...

Each RUN is a folder of ``ksigma lateral train --preset paper`` or ``--preset paper-activity``.
Every line gives loop 0 → loop 5, on 200 test images or on 64 crops of BSDS500 photographs.
"""

import copy
import sys
from pathlib import Path

import numpy as np
from harness import reference_data

from ksigma.stimuli import find_images
from ksigma.studies.lateral.training import open_trained
from ksigma.studies.replicate.figure3 import NOISE, PICTURES, UNTRAINED, measure_loops

COLUMNS = ("straightness", "gaussian_distance", "pooled_tail_index", "channel_tail_index")


def show(label, model, images, conditions=(PICTURES,)):
    loops = measure_loops(model, images, 0)
    for condition in conditions:
        first, *_, last = loops.at(condition)
        ends = " | ".join(f"{first[name]:.2f} → {last[name]:.2f}" for name in COLUMNS)
        print(f"{label}; {condition} | {ends} | {last['growth']:.2g}× | {last['silent']:.0%}")
    sys.stdout.flush()


def scaled(model, factor):
    twin = copy.deepcopy(model)
    twin.lateral.data *= factor
    return twin


def main():
    photographs = find_images([reference_data() / "bsds500/images/train"])[:64]
    crops = np.array([source.read()[None, 100:196, 100:196] for source in photographs], np.float32)
    print("network |", " | ".join(COLUMNS), "| growth of σ | silent")
    for folder in map(Path, sys.argv[1:]):
        run, checkpoint, test = open_trained(folder)
        model, images = checkpoint.model(), test.images[:200]
        epochs, accuracy = len(checkpoint.arrays["validation"]), run.summary["test_accuracy"]
        print(f"{folder.name}: {epochs} epochs, test accuracy {accuracy:.1%}")
        show("as trained", model, images, (UNTRAINED, NOISE, PICTURES))
        show("96×96 crops of photographs", model, crops, (UNTRAINED, PICTURES))
        for factor in (1.5, 2, 3):
            show(f"lateral weights × {factor}", scaled(model, factor), images, (NOISE, PICTURES))


if __name__ == "__main__":
    main()
