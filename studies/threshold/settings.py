"""Everything that decides a threshold run, and how one picture becomes responses."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from ksigma.analysis.saliency.threshold import DEFAULT_K, Deviation, measure_sigma
from ksigma.arrays import Floats
from ksigma.circuits.engine import Target
from ksigma.circuits.frontends.contour_edges import MAX_PIXELS
from ksigma.circuits.frontends.contours import ContourModel, find_contours
from ksigma.circuits.threshold.circuit import MAX_CELLS, SigmaCircuit
from ksigma.circuits.threshold.cortical import CorticalCircuit
from ksigma.circuits.threshold.feedforward import FeedforwardCircuit
from ksigma.circuits.threshold.rate import RateCircuit
from ksigma.circuits.threshold.spiking import SpikingCircuit
from ksigma.io.images import Limit, Picture
from ksigma.parameters import Positive
from ksigma.studies.responses import ResponseSettings

CircuitName = Literal["rate", "spiking", "feedforward", "cortical"]
CircuitChoice = Literal["none", "both", "all", CircuitName]
FrontEnd = Literal["energy", "contour", "none"]

CIRCUITS: tuple[str, ...] = get_args(CircuitName)
_GROUPS = {"none": (), "both": ("rate", "spiking"), "all": CIRCUITS}


class ThresholdSettings(ResponseSettings):
    """The settings of `run_threshold`.

    `ResponseSettings` adds the inputs, the filters or a model of your own, and the seed.

    Attributes
    ----------
    circuit
        Which circuits run beside the theory: a name or a list of names. ``"both"`` is the rate
        and the spiking circuit.
    k
        θ = kσ; by default 1, or that of the contour model or of `model`. With ``"fit"``, each
        image gets the median L2/σ of the other images.
    deviation
        Which σ, for the theory and the circuits alike.
    front_end
        What turns an input into responses: V1 ``"energy"``, the ``"contour"`` model, or
        ``"none"`` if the inputs are responses already.
    rescale
        Multiply each map of responses so that its σ is this, as an experiment on contrast needs.
    sequence
        Also show the inputs to the circuits one after another, to watch θ adapt.
    masks
        Save every image's salient map as a PNG.
    blind
        Write ``blind.html``, on which an observer chooses a threshold for every image.
    pictured
        The most images that get a figure of their own, spread evenly over the batch.
    target
        Where Brian2 runs the circuits.
    contour
        The settings of the contour model.
    rate, spiking, feedforward, cortical
        The settings of each circuit.
    """

    circuit: CircuitChoice | tuple[CircuitChoice, ...] = "both"
    k: Positive | Literal["fit"] | None = None  # type: ignore[assignment]
    deviation: Deviation = "rms"
    front_end: FrontEnd = "energy"  # type: ignore[assignment]
    rescale: Positive | None = None
    sequence: bool = False
    masks: bool = False
    blind: bool = False
    pictured: Annotated[int, Field(ge=0, le=200)] = 12
    target: Target = "auto"
    contour: ContourModel = ContourModel()
    rate: RateCircuit = RateCircuit()
    spiking: SpikingCircuit = SpikingCircuit()
    feedforward: FeedforwardCircuit = FeedforwardCircuit()
    cortical: CorticalCircuit = CorticalCircuit()

    @field_validator("circuit", mode="before")
    @classmethod
    def _circuits_exist(cls, given: object) -> object:
        known = *CIRCUITS, *_GROUPS
        for name in given if isinstance(given, list | tuple) else [given]:
            if name not in known:
                raise ValueError(f"choose from {', '.join(known)}, not {name!r}")
        return given

    @model_validator(mode="after")
    def _circuits_fit(self) -> Self:
        own = self.rate.deviation, self.spiking.deviation, self.feedforward.deviation
        if self.deviation == "rms" and "centred" in own:
            raise ValueError("set deviation at the top level, for the theory and the circuits")
        if self.sequence and not self.circuit_names:
            raise ValueError("a sequence needs a circuit")
        if self.model and self.front_end == "contour":
            raise ValueError("a model has its own front end, so leave out front_end")
        if self.deviation == "centred" and "cortical" in self.circuit_names:
            raise ValueError("the cortical circuit computes only the root mean square")
        stage = self.model and self.model.threshold
        if self.cortical.pool_width or (stage and stage.pool_width):
            raise ValueError("a pool_width gives each pixel its own θ; use `ksigma simulate`")
        return self

    @property
    def circuit_names(self) -> list[str]:
        """The names of the circuits that run."""
        choices = (self.circuit,) if isinstance(self.circuit, str) else self.circuit
        chosen = {name for choice in choices for name in _GROUPS.get(choice, (choice,))}
        return [name for name in CIRCUITS if name in chosen]

    def resolved(self) -> Self:
        """With k filled in, and the kind of σ if the model has a threshold stage that sets it."""
        if stage := self.model and self.model.threshold:
            deviation = stage.deviation if self.deviation == "rms" else self.deviation
            return self.replace(k=self.k or stage.k, deviation=deviation)
        default = self.contour.k if self.front_end == "contour" else DEFAULT_K
        return self.replace(k=self.k or default)

    @property
    def _in_colour(self) -> bool:
        return self.front_end == "contour" or super()._in_colour

    @property
    def _limit(self) -> Limit | None:
        if self.front_end == "contour":
            return MAX_PIXELS, "the contour model"
        return (MAX_CELLS, "a σ circuit") if self.circuit_names else None

    def respond(self, picture: Picture) -> Floats:
        """As in `ResponseSettings`, with the contour model and `rescale` besides."""
        responses: Floats
        if self.front_end == "contour":
            responses = picture.region.select(find_contours(picture.image, self.contour).response)
        else:
            responses = super().respond(picture)
        if self.rescale:
            return responses * (self.rescale / measure_sigma(responses, self.deviation))
        return responses

    def circuits(self) -> dict[str, SigmaCircuit | CorticalCircuit]:
        """The circuits that run, by name."""
        return {
            name: self.cortical
            if name == "cortical"
            else getattr(self, name).replace(deviation=self.deviation)
            for name in self.circuit_names
        }
