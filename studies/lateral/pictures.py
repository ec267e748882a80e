"""Tables and figures of an LC-CNN's training, its kernels, and its steady states."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ksigma.arrays import Floats
from ksigma.runner.figures import Picture, plain, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ksigma.training.model import LateralCNN
    from ksigma.training.trainer import Trainer

_AFFERENT_COLUMNS = 16
_CURVE_POINTS = 60


def draw_curves(trainers: Sequence[Trainer], figure: Figure) -> None:
    """Loss and accuracy against epochs."""
    axes = figure.subplots(1, 2)
    for ax, measure in zip(axes, ("loss", "accuracy"), strict=True):
        for number, trainer in enumerate(trainers):
            epochs = np.arange(1, len(trainer.curve) + 1) / trainer.steps_per_epoch
            points = np.column_stack([epochs, [getattr(s, measure) for s in trainer.curve]])
            groups = np.array_split(points, min(_CURVE_POINTS, len(points)))
            line = np.array([group.mean(0) for group in groups]).T
            label = trainer.model.architecture.label
            ax.plot(*line, color=f"C{number}", linewidth=1, label=label)
            held_out = [getattr(score, measure) for score in trainer.validation]
            ax.plot(
                range(1, len(held_out) + 1),
                held_out,
                "o",
                color=f"C{number}",
                mec="white",
                label=f"_ {label}: validation",
            )
        ax.set(xlabel="epoch", ylabel="cross-entropy" if measure == "loss" else measure)
    axes[1].legend(loc="lower right")


def kernel_pictures(model: LateralCNN) -> list[Picture]:
    """The afferent kernels, and the lateral ones (or the second layer) where there are any."""
    afferent = model.afferent.numpy(force=True)
    rows = -(-len(afferent) // _AFFERENT_COLUMNS) * afferent.shape[1]
    caption = "Afferent kernels by channel, on one scale: red is positive, blue negative."
    if afferent.shape[1] == 3:
        caption += " Rows are the red, green and blue inputs."
    draw = partial(_draw_afferent, afferent)
    pictures = [render(draw, "afferent_kernels", caption, size=(10, 0.5 + 0.65 * rows))]
    if model.lateral is not None:
        kind = "Lateral" if model.architecture.recurrent else "Second-layer"
        caption = f"{kind} kernels, from each channel to each: red excites, blue inhibits."
        if inhibitory := model.architecture.inhibitory_channels:
            caption += f" The last {inhibitory} source channels are the inhibitory population."
        draw = partial(_draw_lateral, model.lateral_kernel().numpy(force=True))
        pictures.append(render(draw, "lateral_kernels", caption, size=(7.5, 6.5)))
    return pictures


def _mosaic(kernels: Floats) -> Floats:
    """[row, column, k, k] as one picture, with a gap of NaN after each kernel."""
    spaced = np.pad(kernels, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    return np.block([list(row) for row in spaced])[:-1, :-1]


def _draw_afferent(kernels: Floats, figure: Figure) -> None:
    channels, _, size, _ = kernels.shape
    scaled = kernels / np.abs(kernels).max()
    columns = min(channels, _AFFERENT_COLUMNS)
    filled = np.pad(scaled, [(0, -channels % columns), *3 * [(0, 0)]], constant_values=np.nan)
    grid = filled.reshape(-1, columns, *kernels.shape[1:]).swapaxes(1, 2)
    ax = figure.subplots()
    ax.imshow(_mosaic(grid.reshape(-1, columns, size, size)), "RdBu_r", vmin=-1, vmax=1)
    ax.set_xticks(np.arange(columns) * (size + 1) + size // 2, map(str, range(columns)))
    ax.set(xlabel="channel", yticks=[], frame_on=False)
    ax.tick_params(length=0)


def _draw_lateral(kernels: Floats, figure: Figure) -> None:
    channels, _, size, _ = kernels.shape
    ax, limit = figure.subplots(), float(np.quantile(np.abs(kernels), 0.998)) or 1.0
    image = ax.imshow(_mosaic(kernels), "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    figure.colorbar(image, label="weight", shrink=0.6, extend="both")
    shown = np.arange(0, channels, -(-channels // 16))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(shown * (size + 1) + size // 2, map(str, shown))
    ax.set(xlabel="source channel", ylabel="target channel", frame_on=False)
    ax.tick_params(length=0)


def draw_responses(examples: Sequence[tuple[str, Floats, Floats, Floats]], figure: Figure) -> None:
    """For each (label, image, feed-forward rate, steady rate), a column of the three maps."""
    axes = figure.subplots(3, len(examples), squeeze=False)
    for column, (label, image, *rates) in zip(axes.T, examples, strict=True):
        column[0].imshow(image, "gray")
        column[0].set_title(plain(label), fontsize=8)
        for ax, rate in zip(column[1:], rates, strict=True):
            ax.imshow(rate, "magma", vmin=0, vmax=max(np.quantile(rates, 0.998), 1e-12))
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for ax, name in zip(axes[:, 0], ("image", "afferent alone", "steady state"), strict=True):
        ax.set_ylabel(name)
