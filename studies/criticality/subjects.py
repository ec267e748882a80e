"""The networks that are measured: trained ones, their untrained twins, and a constructed one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ksigma.arrays import Floats, central
from ksigma.circuits.lateral.network import LateralNetwork
from ksigma.circuits.lateral.stability import critical_gain, critical_network
from ksigma.errors import NoResultError
from ksigma.io.datasets import Data, load_dataset
from ksigma.studies.lateral.experiment import noise_like
from ksigma.studies.lateral.training import open_recurrent
from ksigma.training.settings import Architecture, Schedule

if TYPE_CHECKING:
    from ksigma.training.model import LateralCNN

CONSTRUCTED = "constructed"


@dataclass(frozen=True)
class Subject:
    """A network to measure, and what it is shown.

    Attributes
    ----------
    name, network, untrained
        Its name in the report, its weights, and its weights before training.
    step, loops
        The length of a loop in time constants, and the loop that is read out.
    stimuli
        Standardized images [image, colour, row, column], under ``"pictures"`` and ``"noise"``.
    """

    name: str
    network: LateralNetwork
    untrained: LateralNetwork
    step: float
    loops: int
    stimuli: dict[str, Floats]

    @classmethod
    def of(cls, name: str, model: LateralCNN, images: Floats, seed: int) -> Self:
        """A model with these raw images, and with white noise of the same contrast."""
        raw = {"pictures": images, "noise": noise_like(images, np.random.default_rng([seed, 3]))}
        stimuli = {kind: model.standardized(own).double().numpy() for kind, own in raw.items()}
        weights = (LateralNetwork(**own.export()) for own in (model, model.untrained(seed)))
        recipe = model.architecture
        return cls(name, next(weights), next(weights), recipe.step, recipe.test_loops, stimuli)

    @classmethod
    def stored(cls, folder: Path, name: str, images: int) -> Self:
        """The network of a run of ``ksigma lateral train``, with its first test images."""
        _, checkpoint, test = open_recurrent(folder)
        return cls.of(name, checkpoint.model(), test.images[:images], checkpoint.header.seed)

    @classmethod
    def trained(
        cls, data: Data, architecture: Architecture, schedule: Schedule, images: int, seed: int
    ) -> Self:
        """A network that is trained now, with its first test images."""
        from ksigma.training.trainer import train

        dataset = load_dataset(data)
        model = train(dataset, architecture, schedule, seed=seed)
        return cls.of(architecture.label, model, dataset.test.images[:images], seed)

    def central(self, stimulus: str, side: int) -> Floats:
        """The central square of each image; the whole image if that is smaller."""
        return central(self.stimuli[stimulus], (side, side))

    def critical_gain(self, side: int, seed: int) -> float | None:
        """The network's critical gain on those squares; None if no gain makes activity last."""
        height, width = self.central("pictures", side).shape[2:]
        try:
            return critical_gain(self.network, (height, width), rng=seed)
        except NoResultError:
            return None

    def constructed(self, side: int) -> Self:
        """The network that is critical by construction, with the grey centres of these images."""
        stimuli = {kind: self.central(kind, side).mean(1, keepdims=True) for kind in self.stimuli}
        height, width = stimuli["pictures"].shape[2:]
        network = critical_network((height, width))
        return replace(self, name=CONSTRUCTED, network=network, untrained=network, stimuli=stimuli)
