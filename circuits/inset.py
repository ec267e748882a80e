"""Run a model on the part of a picture that counts, and give its results the whole shape again."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import InstanceOf

from ksigma.arrays import Floats
from ksigma.circuits.attention.stage import AttentionStage
from ksigma.circuits.simulation import Reading
from ksigma.circuits.stage import Decision, Stage
from ksigma.circuits.threshold.stage import ThresholdStage
from ksigma.errors import InputError
from ksigma.io.regions import PartlyCounted, Region, unmask
from ksigma.signals import Frame, Signal


class Inset:
    """A model's stages and its stimulus, without constant borders and transparent pixels.

    Attributes
    ----------
    region
        What counts.
    signal
        The stimulus, cropped.
    stages
        The stages, with attention still on the same places, and hidden pixels kept from σ.
    """

    def __init__(self, stages: tuple[Stage, ...], signal: Signal) -> None:
        self.region, self.signal, self.stages = Region(signal.shape[1:]), signal, stages
        if signal.counted is None:
            return
        self.region = region = unmask(PartlyCounted(signal.counted, ~signal.counted))[0]  # type: ignore[no-untyped-call]
        self.signal = replace(signal.map(region.crop), counted=None)
        self.stages = tuple(_shifted(stage, region) for stage in stages)
        if region.counted is not None and stages and isinstance(last := stages[-1], ThresholdStage):
            if last.pool_width:
                raise InputError("local pools need a picture with no transparent pixels inside it")
            self.stages = (*self.stages[:-1], _Visible(region=region), last)

    def expand(self, reading: Reading) -> Reading:
        """The reading in the whole picture's shape. What was left out is never salient."""
        if self.region.is_whole:
            return reading
        pairs = zip(self.stages, reading.outputs, strict=False)
        outputs = (frame for stage, frame in pairs if not isinstance(stage, _Visible))
        stimulus = self._whole(reading.stimulus)
        return replace(reading, stimulus=stimulus, outputs=tuple(map(self._whole, outputs)))

    def _whole(self, frame: Frame) -> Frame:
        region, values = self.region, frame.values
        if isinstance(frame, Decision) and region.counted is not None:
            return replace(frame, values=region.expand(values.ravel())[None], sampled=None)
        if values.shape[1:] != self.signal.shape[1:]:  # a user's stage has changed the size
            return frame
        frame = replace(frame, values=region.expand(values))
        if isinstance(frame, Decision) and frame.sampled:
            (rows, columns), (top, _, left, _) = frame.sampled, region.bands
            frame = replace(frame, sampled=(rows + top, columns + left))
        if isinstance(frame, Decision) and np.ndim(frame.sigma):
            sigma, theta = (region.expand(x, np.nan) for x in (frame.sigma, frame.theta))
            return replace(frame, sigma=sigma, theta=theta)
        return frame


class _Visible(Stage):
    """Passes on the pixels that count, as one row."""

    instant: ClassVar[bool] = True
    region: InstanceOf[Region]

    def formula(self, frame: Frame) -> Floats:
        return self.region.select(frame.values)[:, None]


def _shifted(stage: Stage, region: Region) -> Stage:
    if not isinstance(stage, AttentionStage):
        return stage
    top, _, left, _ = region.bands
    fields = [
        field.replace(
            x=None if field.x is None else field.x - left,
            y=None if field.y is None else field.y - top,
        )
        for field in stage.attention
    ]
    return stage.replace(attention=fields)
