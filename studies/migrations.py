"""Bring the ``run.json`` of an earlier format up to date, so that `rerun` repeats what it did.

In format 1, k was 1.37 unless a run gave another, and a constant border counted as part of a
picture. Such a run did not always record either.
"""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from ksigma.analysis.saliency.threshold import PUBLISHED_K
from ksigma.errors import InputError
from ksigma.runner.storage import content_hash

# Where each command's settings now hold the two, by dotted name.
_K = {
    "threshold": "k",
    "boundaries": "k",
    "study": "k",
    "attention run": "image.k",
    "lateral experiment": "measures.k",
}
_KEEP_BORDER = {
    "threshold": "keep_border",
    "tail": "keep_border",
    "boundaries": "keep_border",
    "study": "keep_border",
    "attention run": "image.keep_border",
    "lateral map": "keep_border",
    "lateral experiment": "keep_border",
}


def upgraded(manifest: Mapping[str, Any], hypotheses: Iterable[Any] = ()) -> dict[str, Any]:
    """A copy of the manifest whose settings mean today what they meant when it was written."""
    manifest = copy.deepcopy(dict(manifest))
    if manifest["format_version"] > 1:
        return manifest
    if manifest["command"] == "study":
        manifest = _upgrade_study(manifest, hypotheses)
    command, settings, grid = manifest["command"], manifest["settings"], {}
    if command == "sweep":
        command, settings, grid = (
            settings["command"].lower(),
            settings["settings"],
            settings["grid"],
        )
    if command in _K and _K[command] not in grid and not _has_own_k(command, settings, grid):
        _default(settings, _K[command], PUBLISHED_K)
    if command in _KEEP_BORDER:
        _default(settings, _KEEP_BORDER[command], True)
    return manifest


def _has_own_k(command: str, settings: Mapping[str, Any], grid: Mapping[str, Any]) -> bool:
    """Whether the contour model ran, whose default k has not changed."""
    if settings.get("k") or command not in ("threshold", "boundaries"):
        return False
    name, usual = ("front_end", "energy") if command == "threshold" else ("detector", "contour")
    contour = {choice == "contour" for choice in grid.get(name, [settings.get(name, usual)])}
    if len(contour) > 1:
        raise InputError(
            f"this sweep took a default k for each {name}, and one of them has changed; rerun "
            "the folders under its cells/ one by one"
        )
    return contour.pop() and not settings.get("maps")


def _default(settings: dict[str, Any], name: str, value: Any) -> None:
    section, _, field = name.rpartition(".")
    if section == "image" and not settings.get("image"):  # a scene has no threshold
        return
    place = settings.setdefault(section, {}) if section else settings
    if place.get(field) is None:
        place[field] = value


def _upgrade_study(manifest: Mapping[str, Any], hypotheses: Iterable[Any]) -> dict[str, Any]:
    """What only a study needs to bring its ``run.json`` of format 1 up to date.

    It measured one untrained twin of each network, and hashed no file of hypotheses. Its default
    rule for L2/σ was 1.37 within 10%, which nobody had claimed; that gives way to the present rule.
    """
    rules = dict(manifest["settings"]["rules"])
    stored = rules.get("ratio_published", {})
    if (stored.get("above"), stored.get("below")) == (1.233, 1.507):
        rules["ratio_published"] = {"fewest": stored["fewest"]}
    files = {str(tested.file): content_hash(tested.file) for tested in hypotheses if tested.file}
    lateral = {**manifest["settings"]["lateral"], "twins": 1}
    settings = {**manifest["settings"], "rules": rules, "lateral": lateral}
    return {**manifest, "settings": settings, "inputs": manifest["inputs"] | files}
