"""The spikes of a simulation, as its run folder keeps them: a file for each source in ``spikes/``.

Each is an ``.npz`` with the array ``source`` and, for each population P, ``P/times``, ``P/units``,
``P/size``, ``P/window`` (the start and the duration) and any ``P/trials/COLUMN``.
"""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ksigma.errors import InputError, ParameterError
from ksigma.io.recordings.recording import Recording
from ksigma.io.stored import reading
from ksigma.signals import SpikeTrains

FOLDER = "spikes"


def save_spikes(folder: str | Path, source: str, populations: Mapping[str, SpikeTrains]) -> Path:
    """Keep one simulation's spikes in a run folder, where ``ksigma spikes`` finds them.

    Each source has a file of its own, so several workers may call this at once.

    Parameters
    ----------
    folder
        The run folder.
    source
        What was simulated, such as the name of the picture. Saving it again replaces it.
    populations
        The spikes of each population, by name.

    Returns
    -------
    Path
        The file that was written.
    """
    arrays: dict[str, Any] = {"source": source}
    for name, spikes in populations.items():
        if "/" in name:
            raise ParameterError(f"a population's name cannot hold a slash, as {name!r} does")
        parts = {"times": spikes.times, "units": spikes.units, "size": spikes.size}
        parts |= {"window": (spikes.start, spikes.duration)}
        parts |= {} if spikes.names is None else {"names": spikes.names}
        parts |= {f"trials/{column}": values for column, values in (spikes.trials or {}).items()}
        arrays |= {f"{name}/{part}": values for part, values in parts.items()}
    digest = hashlib.sha256(source.encode(errors="replace")).hexdigest()[:8]
    path = Path(
        folder, FOLDER, f"{re.sub('[^A-Za-z0-9]+', '-', source)[:60].strip('-')}-{digest}.npz"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, allow_pickle=False, **arrays)
    return path


def simulation_file(recording: Recording, folder: Path) -> Path:
    """The file of the source that the recording asks for, or of the only one."""
    files = {}
    for path in sorted((folder / FOLDER).glob("[!.]*.npz")):
        with reading(path), np.load(path, allow_pickle=False) as stored:
            files[str(stored["source"])] = path
    if not files:
        raise InputError(f"the run {folder.name} kept no spikes; simulate a spiking circuit")
    if recording.source is not None and recording.source not in files:
        raise InputError(
            f"the run {folder.name} kept no spikes for the source {recording.source!r}, but "
            f"only for {', '.join(map(repr, list(files)[:30]))}; a run keeps those of the inputs "
            "that it pictures"
        )
    return files[_choose(recording.source, files, "source", folder)]


def read_simulation(recording: Recording, folder: Path) -> SpikeTrains:
    """The population that the recording asks for, or else all of them, as an electrode would."""
    path = simulation_file(recording, folder)
    with reading(path), np.load(path, allow_pickle=False) as stored:
        names = list(dict.fromkeys(key.split("/")[0] for key in stored if "/" in key))
        if recording.population is not None:
            names = [_choose(recording.population, names, "population", folder)]
        populations = {name: _population(stored, f"{name}/") for name in names}
    if len({(one.start, one.duration) for one in populations.values()}) != 1:
        _choose(None, names, "population", folder)  # they cannot be joined
    return _joined(populations) if len(names) > 1 else populations[names[0]]


def _population(stored: Mapping[str, Any], prefix: str) -> SpikeTrains:
    parts = {key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}
    start, duration = parts["window"].tolist()
    trials = {key[7:]: values for key, values in parts.items() if key.startswith("trials/")}
    names = tuple(parts["names"].tolist()) if "names" in parts else None
    size = int(parts["size"])
    return SpikeTrains(parts["times"], parts["units"], size, duration, start, trials or None, names)


def _joined(populations: Mapping[str, SpikeTrains]) -> SpikeTrains:
    """Each neuron is named by its population and its number there."""
    parts = list(populations.values())
    firsts = np.cumsum([0, *(one.size for one in parts)]).tolist()
    return replace(
        parts[0],
        times=np.concatenate([one.times for one in parts]),
        units=np.concatenate(
            [one.units + first for one, first in zip(parts, firsts, strict=False)]
        ),
        size=firsts[-1],
        names=tuple(f"{name} {n}" for name, one in populations.items() for n in range(one.size)),
    )


def _choose(wanted: str | None, names: Collection[str], what: str, folder: Path) -> str:
    if wanted is None and len(names) == 1:
        return next(iter(names))
    if wanted is not None and wanted in names:
        return wanted
    problem = f"several {what}s" if wanted is None else f"no {what} {wanted!r}"
    listing = ", ".join(map(repr, list(names)[:30]))
    raise InputError(f"the run {folder.name} has {problem}; set {what} to one of {listing}")
