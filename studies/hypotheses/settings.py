"""Everything that decides a study, its decision rules included."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from ksigma.circuits.engine import Target
from ksigma.circuits.threshold.rate import RateCircuit
from ksigma.circuits.threshold.spiking import SpikingCircuit
from ksigma.io.config import merge
from ksigma.parameters import InputPath
from ksigma.studies.lateral.experiment import LateralExperimentSettings
from ksigma.studies.observers.choices import ChoiceTables
from ksigma.studies.responses import ResponseSettings

# The study reads only the shape of the activity, without the prefilter that fakes a tail.
_LATERAL = {
    "seeds": 20,
    "twins": 4,  # untrained networks differ the most, and cost the least
    "prefilters": [False],
    "times": [],
    "brief": True,
    "measures": {"verdicts": "none", "circuit": False},
}
_SMALL_NETWORKS = {"architecture": {"channels": 8}, "data": {"patches": 300}}


class StudySettings(ResponseSettings):
    """The settings of `run_study`.

    `ResponseSettings` adds the inputs, the front end or model, k and the seed. Claims that need
    pictures, or the energy's own filters, are not tested without them.

    Attributes
    ----------
    only
        The hypotheses to test, by name; with none, all of them.
    slow
        Whether slow hypotheses are tested. By default they are only if `only` names them.
    rules
        Changes to a hypothesis's `Rule`, under its name. A run records every rule in full
        before it reads any data.
    error_rate
        The greatest chance that any verdict of the study is wrong. Bonferroni's correction
        shares it among the hypotheses that have data.
    seeds
        How many random draws stand behind a claim about noise or about population size.
    scenes
        How many random scenes stand behind a claim about attention's gain.
    people
        Tables of the thresholds that people chose for these images. With none, the claims
        about people use the paper's 31 images.
    recordings
        Recordings that ``ksigma spikes`` reads with its defaults, or finished runs of that
        command. With none, the claims about real neurons are not tested.
    target
        How Brian2 runs the circuits.
    rate, spiking
        The two σ circuits.
    lateral
        The LC-CNN experiment. Its seeds start from the study's `seed`.
    """

    only: tuple[str, ...] = ()
    slow: bool | None = None
    rules: dict[str, dict[str, float | int | None]] = Field(default_factory=dict)
    error_rate: Annotated[float, Field(ge=1e-8, le=0.5)] = 0.05
    seeds: Annotated[int, Field(ge=1, le=100_000)] = 20
    scenes: Annotated[int, Field(ge=1, le=10_000)] = 5
    people: ChoiceTables | None = None
    recordings: tuple[InputPath, ...] = ()
    target: Target = "auto"
    rate: RateCircuit = RateCircuit()
    spiking: SpikingCircuit = SpikingCircuit()
    lateral: LateralExperimentSettings = Field(default={}, validate_default=True)

    @field_validator("lateral", mode="before")
    @classmethod
    def _over_the_studys_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        bundled = not given.get("runs") and "data" not in given
        return merge(_LATERAL | (_SMALL_NETWORKS if bundled else {}), given)
