"""A stage of the V1 model: frozen parameters, a formula, and how it adds itself to a network."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np

from ksigma.arrays import Floats, Ints
from ksigma.errors import ParameterError
from ksigma.own_code import is_own
from ksigma.parameters import Parameters
from ksigma.signals import Frame

if TYPE_CHECKING:
    from ksigma.circuits.cortex.detectors import Detectors
    from ksigma.circuits.cortex.network import SpikingNetwork
    from ksigma.circuits.cortex.sheet import Sheet
    from ksigma.circuits.engine.rates import Layer, RateNetwork

Level = Literal["formula", "rate", "spiking"]
LEVELS: tuple[Level, ...] = get_args(Level)

_BUILT_IN = {
    "energy": "EnergyStage",
    "contours": "ContourStage",
    "front_end": "FrontEnd",
    "lateral": "LateralStage",
    "attention": "AttentionStage",
    "threshold": "ThresholdStage",
}


class Stage(Parameters):
    """One step of a `V1`. A subclass has its parameters as fields, and a method for each level.

    A stage need not have every level. In a config, a stage is a table of its fields with a
    ``kind``, such as ``"energy"``, ``"threshold"`` or the name of your own class.

    Examples
    --------
    >>> class LowPass(Stage):
    ...     tau: float = 0.02
    ...
    ...     def formula(self, frame):
    ...         return frame.values
    ...
    ...     def rate(self, network, source):
    ...         return network.units("dr/dt = (x - r) / tau : 1", x=source, tau=self.tau)
    >>> LowPass().levels
    ('formula', 'rate')
    """

    instant: ClassVar[bool] = False
    """Whether the stage is a filter with no dynamics, whose formula serves at every level."""

    def formula(self, frame: Frame) -> Frame | Floats:
        """The steady output for this input, as a `Frame` or as an array [channel, y, x].

        Parameters
        ----------
        frame
            The stage's input.

        Returns
        -------
        Frame or numpy.ndarray
            The output. An array keeps the meaning of the input's channels if it has as many.
        """
        raise NotImplementedError

    def rate(self, network: RateNetwork, source: Layer) -> Layer:
        """Add rate units that take `source` to the network, and return their output.

        Parameters
        ----------
        network
            The network that is being built; see `RateNetwork.units`.
        source
            The output of the stage before.

        Returns
        -------
        Layer
            The output, which the next stage takes.
        """
        if self.instant:
            return source.map(self.formula)
        raise NotImplementedError

    def spiking(self, network: SpikingNetwork, source: Sheet) -> Sheet | Detectors:
        """Add spiking populations that take `source` to the network, and return their output.

        Parameters
        ----------
        network
            The network that is being built.
        source
            The output of the stage before.

        Returns
        -------
        Sheet
            The output, which the next stage takes.
        """
        if self.instant:
            return network.filtered(source, self.formula)
        raise NotImplementedError

    def check(self, frame: Frame) -> Frame:
        """Refuse an input that does not fit, or return a frame of the shape that would come out.

        Parameters
        ----------
        frame
            The stage's input.

        Returns
        -------
        Frame
            Something like the output, on which the next stage is checked.
        """
        return frame.then(self.formula) if "formula" in self.levels else frame

    @property
    def levels(self) -> tuple[Level, ...]:
        """The levels at which the stage can run."""
        own = (x for x in LEVELS if getattr(type(self), x) is not getattr(Stage, x))
        return LEVELS if self.instant else tuple(own)

    @property
    def name(self) -> str:
        """The stage's ``kind``."""
        return _kind(type(self))

    @property
    def takes_colour(self) -> bool:
        """Whether, as the first stage, it is to be given red, green and blue, and not grey."""
        return False

    @property
    def takes_responses(self) -> bool:
        """Whether it needs responses, so that as the first stage it takes an array for such."""
        return False

    def require(self, frame: Frame, *kinds: str, hint: str) -> None:
        """Refuse a frame whose channels are of none of these kinds.

        Parameters
        ----------
        frame
            The stage's input.
        *kinds
            The kinds of `Channels` that the stage takes.
        hint
            What the user should do otherwise.
        """
        if frame.channels.kind not in kinds:
            raise ParameterError(
                f"the {self.name} stage takes {' or '.join(kinds)} values, but it is given "
                f"{frame.channels.kind} values; {hint}"
            )

    @classmethod
    def _label(cls) -> dict[str, str]:
        return super()._label() or {"kind": _kind(cls)}

    @classmethod
    def _find(cls, kind: str, code: str | None) -> Any:
        name = _BUILT_IN.get(kind.lower(), kind)
        if code is None and name in _BUILT_IN.values():
            return getattr(import_module("ksigma.circuits"), name)
        return super()._find(kind, code)


@dataclass(frozen=True, eq=False)
class Decision(Frame):
    """What a threshold stage gives: `values` is true at the salient pixels.

    Attributes
    ----------
    sigma, theta
        σ and θ: a number each, or with local pools a map [y, x].
    sampled
        If only some pixels have a detector, the index ``np.ix_(rows, columns)`` of those.
    """

    sigma: Floats | float = field(default=np.nan, kw_only=True)
    theta: Floats | float = field(default=np.nan, kw_only=True)
    sampled: tuple[Ints, ...] | None = field(default=None, repr=False, kw_only=True)


def _kind(stage: type) -> str:
    kinds = {name: kind for kind, name in _BUILT_IN.items()}
    return stage.__name__ if is_own(stage) else kinds.get(stage.__name__, stage.__name__)
