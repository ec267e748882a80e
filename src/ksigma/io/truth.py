"""People's boundaries: BSDS500 ``.mat`` files or masks, and which image each belongs to."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Mask
from ksigma.errors import InputError
from ksigma.io.images import IMAGE_SUFFIXES, grey, open_stack
from ksigma.io.sources import Source, find_files
from ksigma.io.stored import reading

_SUFFIXES = (".mat", ".png", ".tif", ".tiff", ".bmp", ".pgm", ".pbm", ".gif", ".npy", ".npz")
_NAMED = 10


def read_truth(*paths: str | Path) -> Mask:
    """Read the boundaries that people drew on one image.

    Parameters
    ----------
    *paths
        The files. A BSDS500 file holds ``groundTruth{i}.Boundaries`` for each person. Any other
        file is a picture, or a stack of them, with boundaries in one colour on a black or
        transparent ground.

    Returns
    -------
    ndarray of bool
        Masks [person, y, x], which are True on a boundary.
    """
    people = [(Path(path), mask) for path in paths for mask in _read(Path(path))]
    if not people:
        raise InputError("name at least one file of boundaries")
    for path, mask in people:
        if mask.shape != people[0][1].shape or mask.ndim != 2:
            raise InputError(f"{path.name}: the masks of one image must be 2-D and of one size")
        marked = mask[mask != 0]
        if (marked != marked[:1]).any():
            raise InputError(
                f"{path.name} has several grey levels; mark boundaries in one colour on black, "
                "without antialiasing"
            )
    return np.stack([mask != 0 for _, mask in people])


def pair_truth(images: Sequence[Source], truth: str | Path) -> list[tuple[Path, ...]]:
    """The files that hold each image's boundaries.

    For ``a/cat.jpg`` they are ``a/cat.*`` or everything in ``a/cat/``, under `truth`. Failing
    that, they are those named ``cat``, in any letter case, in any one of its subfolders.
    ``cat.jpg.png`` counts as ``cat``. One image may be given one file of any name.
    """
    if len(images) == 1 and Path(truth).is_file():
        return [(Path(truth),)]
    places: dict[PurePosixPath, list[Path]] = defaultdict(list)
    folders: dict[PurePosixPath, list[Path]] = defaultdict(list)
    for path, label in find_files([truth], _SUFFIXES).items():
        places[PurePosixPath(label).with_suffix("")].append(path)
        folders[PurePosixPath(label).parent].append(path)
    for place, paths in places.items():
        if len(paths) > 1:
            raise InputError(f"{truth} holds {place} in several formats; keep one")
        if place in folders:
            raise InputError(f"{truth} holds {place} as a file and as a folder; keep one")
    places |= folders
    by_name = defaultdict(list)
    for place, paths in places.items():
        by_name[_fold(place.name)].append(paths)

    pairs: list[tuple[Path, ...]] = []
    missing = []
    for image in images:
        if image.frame is not None:
            raise InputError(f"{image.path.name} is a stack; save each picture under its own name")
        place = PurePosixPath(image.label).with_suffix("")
        found = [places[place]] if place in places else by_name[_fold(place.name)]
        if len(found) > 1:
            raise InputError(f"{truth} holds {place.name} in several folders; name just one")
        pairs += map(tuple, found)
        missing += [] if found else [image.label]
    if missing:
        more = f" and {len(missing) - _NAMED} more" if len(missing) > _NAMED else ""
        raise InputError(
            f"{truth} has no truth for {', '.join(missing[:_NAMED])}{more}; each image needs a "
            ".mat file, a mask or a folder of masks with its name"
        )
    owners: dict[tuple[Path, ...], Source] = {}
    for image, files in zip(images, pairs, strict=True):
        if (other := owners.setdefault(files, image)) is not image:
            raise InputError(f"{other.label} and {image.label} have the same truth; rename one")
    return pairs


def _fold(name: str) -> str:
    """Without case, the Mac's own coding of accents, or the ``.jpg`` left of ``cat.jpg.png``."""
    folded = PurePosixPath(unicodedata.normalize("NFC", name).casefold())
    return folded.stem if folded.suffix in IMAGE_SUFFIXES else folded.name


def _read(path: Path) -> list[NDArray[Any]]:
    if path.suffix.lower() == ".mat" and (people := _bsds_boundaries(path)):
        return people
    masks = []
    for pixels in open_stack(path).pixels():
        levels = grey(pixels.samples)
        # A drawing program's layer may be one colour throughout, with the lines in its opacity.
        masks.append(levels if pixels.opacity is None or levels.any() else pixels.opacity)
    return masks


def _bsds_boundaries(path: Path) -> list[NDArray[Any]]:
    """Empty if the file has no ``groundTruth``."""
    from scipy.io import loadmat
    from scipy.io.matlab import matfile_version

    with reading(path):
        if matfile_version(path)[0] == 2:
            import h5py

            with h5py.File(path, "r") as file:
                cells = np.ravel(file.get("groundTruth", []))
                return [file[cell]["Boundaries"][()].T for cell in cells]
        stored = loadmat(path, variable_names=["groundTruth"], simplify_cells=True)
        people = np.ravel(stored.get("groundTruth", []))
        if not all(isinstance(person, dict) and "Boundaries" in person for person in people):
            raise InputError(f"{path.name}: each cell of groundTruth needs the field Boundaries")
        return [np.asarray(person["Boundaries"]) for person in people]
