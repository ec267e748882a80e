"""The command that would decide an inconclusive claim, or test one that was left out."""

import math
import shlex
from dataclasses import replace

from ksigma.studies.hypotheses.settings import StudySettings
from ksigma.studies.hypotheses.verdicts import Judgement

_BSDS_IMAGES = 200
_COUNTED = {"seeds": "--seeds", "scenes": "--scenes", "networks": "--networks"}
_AS_OPTIONS = {"inputs", "only", "rules", "slow", "error_rate", "recordings", "people"}


def with_command(judged: Judgement, settings: StudySettings, confidence: float) -> Judgement:
    """`judged` with its `command`. Capitals stand for what the user has to supply.

    The command tests this claim alone, at the level that it had among all the others.
    """
    left_out = judged.hypothesis.slow and not settings.slow
    if not left_out and not (judged.evidence and judged.needed):
        return judged
    inputs = [shlex.quote(str(path)) for path in settings.inputs]
    options = _repeated_options(judged, settings)
    if judged.evidence and judged.needed:
        unit, needed = judged.evidence.unit, judged.needed
        if unit == "untrained networks":
            unit, needed = "networks", math.ceil(needed / settings.lateral.twins)
        if unit == "images" and not inputs and needed <= _BSDS_IMAGES:
            inputs = ['"$(ksigma data bsds500)"']
        elif unit == "images":
            inputs.append("MORE_IMAGES")
        elif unit == "rated images":
            inputs, options = [*inputs, "MORE_IMAGES"], [*options, "--people", "CHOICES.csv"]
        elif unit == "recordings":
            options += ["--recording", "MORE_RECORDINGS"]
        elif unit == "networks" and settings.lateral.runs:
            options += ["--trained", "MORE_RUNS"]
        elif unit in _COUNTED:
            if (option := _COUNTED[unit]) in options:
                del options[options.index(option) : options.index(option) + 2]
            options += [option, str(needed)]
        else:
            return judged
        options += ["--error-rate", f"{1 - confidence:.3g}"]
    return replace(judged, command=" ".join(["ksigma study", *inputs, *options]))


def _repeated_options(judged: Judgement, settings: StudySettings) -> list[str]:
    """The options of this study that the claim needs again."""
    tested, default = judged.hypothesis, StudySettings()
    options: list[object] = ["--only", tested.name]
    if tested.file:
        options += ["--hypotheses", tested.file]
    lists = {
        "--recording": settings.recordings,
        "--people": settings.people.tables if settings.people else (),
        "--trained": settings.lateral.runs,
    }
    options += [
        word for option, paths in lists.items() for path in paths for word in (option, path)
    ]
    changed = {name for name, value in settings if value != getattr(default, name)} - _AS_OPTIONS
    for name in sorted(changed & {"front_end", "variable", "column", "seed", "seeds", "scenes"}):
        if isinstance(value := getattr(settings, name), str | int):
            options += [f"--{name.replace('_', '-')}", value]
            changed.remove(name)
    if settings.lateral.replace(seeds=default.lateral.seeds) == default.lateral:
        changed.discard("lateral")
    if settings.keep_border:
        options.append("--keep-border")
        changed.remove("keep_border")
    if settings.model:
        options += ["--code", "YOUR_MODEL.py"]
    if changed or judged.rule != tested.rule:
        options += ["--config", "YOUR_CONFIG.toml"]
    return [shlex.quote(str(word)) for word in options]
