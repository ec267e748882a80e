"""Labelled images for training: class folders, CIFAR-10, MNIST, or patches of photographs."""

import hashlib
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ksigma.arrays import Floats, Ints, Mask
from ksigma.errors import InputError, ParameterError
from ksigma.io.dataset_files import read_cifar_batch, read_idx, unpack
from ksigma.io.images import luminance
from ksigma.io.sources import Source, find_images, is_litter
from ksigma.parameters import Count, InputPath, Parameters
from ksigma.signals import channels_first

MAX_DATASET_VALUES = 400_000_000
"""A data set is held in memory; reading one this large takes about 4 GB."""

_CIFAR_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_SPLIT_FOLDERS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_SPLIT_FOLDERS)}|eval)(set|data)?(?![a-z])", re.I)
_PATCH_SIZE = 24
_SPLIT_SEED = 0  # every training seed is judged on the same images

Share = Annotated[float, Field(gt=0, lt=0.5)]


class Data(Parameters):
    """Which images to learn from, and how to read them.

    Attributes
    ----------
    path
        A folder of class folders (under ``train``, ``test`` and ``val``, if it has those), the
        files of CIFAR-10 or MNIST, or a tar or ZIP archive of any of these. With none, the
        classes are the bundled photographs, and the images are patches of them.
    colour
        Keep red, green and blue, in place of luminance.
    size
        Crop each image to its central square, and scale that to this many pixels a side. Of
        the bundled photographs, the side of a patch, by default 24.
    validation_share, test_share
        The share of each class that is held out, where the data bring no such split.
    patches
        Patches of each bundled photograph.
    """

    path: InputPath | None = None
    colour: bool = False
    size: Annotated[int, Field(ge=2)] | None = None
    validation_share: Share = 0.1
    test_share: Share = 0.2
    patches: Count = 600


@dataclass(frozen=True)
class Split:
    """Labelled images.

    Attributes
    ----------
    images
        As float32 [image, colour, row, column].
    labels
        Each image's class, as its place in `Dataset.classes`.
    """

    images: Floats = field(repr=False)
    labels: Ints = field(repr=False)

    def __post_init__(self) -> None:
        whole = self.labels.dtype.kind in "iu"
        if self.images.ndim != 4 or self.labels.shape != self.images.shape[:1] or not whole:
            raise InputError(
                "a split needs images [image, colour, row, column] and one whole number for "
                f"each, not shapes {self.images.shape} and {self.labels.shape}"
            )
        if not self.images.size:
            raise InputError("a split needs at least one image")

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: slice | Ints) -> "Split":
        return Split(self.images[which], self.labels[which])


@dataclass(frozen=True)
class Dataset:
    """Three splits that share no image. Each is shuffled, so its first images are a sample.

    Attributes
    ----------
    classes
        The name of each class.
    train, validation, test
        The images to learn from, to choose the best epoch by, and to report on.
    """

    classes: tuple[str, ...]
    train: Split
    validation: Split
    test: Split


def load_dataset(data: Data | None = None) -> Dataset:
    """Read labelled images, and split them for training.

    Parameters
    ----------
    data
        Which images, and how to read them; by default, patches of the bundled photographs.

    Returns
    -------
    Dataset
        The images, which are split in the same way every time.
    """
    data = data or Data()
    rng = np.random.default_rng(_SPLIT_SEED)
    if data.path is None:
        classes, splits, files = _patches(data, rng)
    else:
        with _unpacked(data.path) as folder:
            classes, splits, files = _read_folder(folder, data)
    shares = {"test": data.test_share, "validation": data.validation_share}
    if missing := [name for name in shares if name not in splits]:
        whole = splits["train"]
        families, kept = _families(whole.images, files), np.arange(len(whole))
        for name in missing:
            held = _hold_out(whole.labels[kept], families[kept], shares[name], classes, rng)
            splits[name], kept = whole[kept[held]], kept[~held]
        splits["train"] = whole[kept]
    train, validation, test = (
        splits[name][rng.permutation(len(splits[name]))] for name in ("train", "validation", "test")
    )
    return Dataset(classes, train, validation, test)


Splits = tuple[tuple[str, ...], dict[str, Split], Sequence[Path]]
"""The classes, the splits that the data bring, and each training image's file, if it has one."""


def _families(images: Floats, files: Sequence[Path]) -> Ints:
    """Frames of one file and images with equal pixels share a number, and so a split."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[object, int] = {}
    keys = [*enumerate(hashlib.sha256(image).digest() for image in images), *enumerate(files)]
    ours, theirs = np.array([(index, first.setdefault(key, index)) for index, key in keys]).T
    links = coo_array((np.ones(len(ours)), (ours, theirs)), shape=(len(images), len(images)))
    return connected_components(links, directed=False)[1]


def _hold_out(
    labels: Ints, families: Ints, share: float, classes: Sequence[str], rng: np.random.Generator
) -> Mask:
    """Which images to hold out: whole families, and at least one of every class."""
    held = []
    for label in np.unique(labels):
        own = np.unique(families[labels == label])
        if len(own) < 2:
            raise InputError(
                f"class {classes[label]!r} has too few distinct files to give one each to "
                "training, validation and testing; add some, or make train/, val/ and test/"
            )
        held.append(rng.choice(own, max(1, round(share * len(own))), replace=False))
    return np.isin(families, np.concatenate(held))


def _patches(data: Data, rng: np.random.Generator) -> Splits:
    """Each photograph is cut into tiles, and each tile gives patches to one split only."""
    sources, size = find_images(), data.size or _PATCH_SIZE
    _shape((size, size), data, len(sources) * data.patches)
    classes, tile = tuple(source.path.stem for source in sources), 2 * size
    shares = {"test": data.test_share, "validation": data.validation_share}
    shares["train"] = 1 - sum(shares.values())
    counts = {name: max(1, round(share * data.patches)) for name, share in shares.items()}
    patches: dict[str, list[Floats]] = {name: [] for name in shares}
    for source in sources:
        picture = read_planes(source, data.colour)
        corners = rng.permutation(tile * np.argwhere(np.ones(np.array(picture.shape[1:]) // tile)))
        if len(corners) < 4:
            raise ParameterError(
                f"size {size} is too large for patches of {source.label}; lower it"
            )
        ends = np.cumsum([max(1, int(shares[name] * len(corners))) for name in list(shares)[:2]])
        for name, own in zip(shares, np.split(corners, ends), strict=True):
            starts = rng.choice(own, counts[name]) + rng.integers(size + 1, size=(counts[name], 2))
            patches[name] += [picture[:, y : y + size, x : x + size] for y, x in starts]
    labels = np.arange(len(classes))
    splits = {
        name: Split(np.array(patches[name], np.float32), labels.repeat(counts[name]))
        for name in shares
    }
    return classes, splits, ()


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The folder that holds the data: `path`, or a temporary one if that is an archive."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with tempfile.TemporaryDirectory(prefix="ksigma-data-") as scratch:
        folder = path
        if path.is_file():
            folder = Path(scratch, path.name)
            folder.mkdir()
            unpack(path, folder)
        yield folder


def _subfolders(folder: Path) -> list[Path]:
    """All but litter and ksigma's own runs."""
    found = (path for path in sorted(folder.iterdir()) if path.is_dir() and not is_litter(path))
    return [
        p
        for p in found
        if not ((p / "run.json").exists() or (p.name == "runs" and any(p.glob("*/run.json"))))
    ]


def _name(folder: Path) -> str:
    return os.fsencode(folder.name).decode(errors="backslashreplace")


def _split_folders(root: Path) -> dict[str, Path]:
    """Each split's folder. A folder that may be meant as a split is never taken for a class."""
    folders = _subfolders(root)
    parts = {_SPLIT_FOLDERS.get(path.name.lower(), ""): path for path in folders}
    if "train" in parts and _subfolders(parts["train"]):  # else it is a class: a train
        if "" not in parts and len(parts) == len(folders):
            return parts
    elif sum(bool(_SPLIT_WORD.search(path.name)) for path in folders) < 2:
        return {"train": root}
    raise InputError(
        f"{root.name} holds {', '.join(map(_name, folders))}, which are neither classes nor "
        "splits; splits are train/, val/ and test/ alone, each with class folders inside"
    )


def _read_folder(folder: Path, data: Data) -> Splits:
    files = {path.name: path for path in folder.iterdir() if path.is_file()}
    if any(name.startswith("data_batch_") for name in files):
        return _cifar(folder, files, data)
    if any(name.startswith("train-images") for name in files):
        return _mnist(folder, files, data)
    if len(inside := _subfolders(folder)) == 1:  # archives and downloaders wrap their data
        return _read_folder(inside[0], data)
    return _class_folders(folder, data)


def _class_folders(root: Path, data: Data) -> Splits:
    parts = _split_folders(root)
    classes = tuple(map(_name, _subfolders(parts["train"])))
    if len(classes) < 2:
        raise InputError(
            f"{parts['train'].name} holds neither two or more class folders nor the files of "
            "CIFAR-10 or MNIST"
        )
    sources = {name: _class_images(part, classes) for name, part in parts.items()}
    first = sources["train"][0][0]
    shape = _shape(read_planes(first, data.colour).shape, data, sum(map(len, sources.values())))
    splits = {}
    for name, labelled in sources.items():
        images = np.empty((len(labelled), *shape), np.float32)
        for image, (source, _) in zip(images, labelled, strict=True):
            pixels = _resized(read_planes(source, data.colour), data.size)
            if pixels.shape != shape:
                raise InputError(
                    f"{source.label} is {pixels.shape[2]}×{pixels.shape[1]}, but {first.label} is "
                    f"{shape[2]}×{shape[1]}; set size (--size) to scale all images alike"
                )
            image[...] = pixels
        splits[name] = Split(images, np.array([label for _, label in labelled]))
    return classes, splits, [source.path for source, _ in sources["train"]]


def _class_images(part: Path, classes: Sequence[str]) -> list[tuple[Source, int]]:
    """Each image below `part`, labelled with its path from there, and its class number."""
    folders = _subfolders(part)
    if not folders:
        raise InputError(f"{part.name} holds no class folders; sort its images into some")
    labelled = []
    for folder in folders:
        place = f"{_name(part)}/{_name(folder)}"
        if _name(folder) not in classes:
            raise InputError(f"class {place} has no training images; add some, or remove it")
        try:
            sources = find_images([folder])
        except InputError:
            raise InputError(f"class {place} is empty; add images, or remove it") from None
        label = classes.index(_name(folder))
        labelled += [(Source(s.path, f"{place}/{s.label}", s.frame), label) for s in sources]
    return labelled


def read_planes(source: Source, colour: bool) -> Floats:
    """A picture as [colour, row, column]: red, green and blue, or luminance alone."""
    try:
        return channels_first(source.picture(colour=colour, keep_border=True).whole)
    except InputError as error:  # the name alone is not enough: classes number their files alike
        folder = source.label.removesuffix(source.path.name)
        raise InputError(f"in {folder}: {error}" if folder else str(error)) from None


def _shape(native: tuple[int, ...], data: Data, count: int) -> tuple[int, ...]:
    """The shape that each image will have, once it is known that `count` of them fit."""
    shape = (3 if data.colour else 1, *((data.size, data.size) if data.size else native[-2:]))
    if (values := count * math.prod(shape)) > MAX_DATASET_VALUES:
        raise InputError(
            f"{count:,} images of {shape[2]}×{shape[1]} pixels are {values:,} values, past the "
            f"limit of {MAX_DATASET_VALUES:,}; lower size (--size), or use fewer"
        )
    return shape


def _resized(image: Floats, size: int | None) -> Floats:
    _, height, width = image.shape
    if size is None or size == height == width:
        return image
    from PIL import Image

    side = min(height, width)
    box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in image)
    return np.array([plane.resize((size, size), Image.Resampling.BICUBIC, box) for plane in planes])


def _from_bytes(pixels: NDArray[np.uint8], labels: Ints, data: Data) -> Split:
    """A split from 8-bit images [image, colour, row, column]."""
    shape = _shape(pixels.shape, data, len(pixels))
    images = np.empty((len(pixels), *shape), np.float32)
    for image, samples in zip(images, pixels, strict=True):
        mixed = len(samples) == 3 and not data.colour
        planes = luminance(np.moveaxis(samples, 0, 2), 255.0)[None] if mixed else samples / 255
        image[...] = _resized(planes, data.size)
    return Split(images, labels.astype(np.int64))


def _one_of(folder: Path, files: Mapping[str, Path], *names: str) -> Path:
    for name in names:
        if name in files:
            return files[name]
    raise InputError(f"{folder.name} lacks {names[0]}; download the data set again")


def _cifar(folder: Path, files: Mapping[str, Path], data: Data) -> Splits:
    """Krizhevsky's binary, Python or MATLAB batches."""
    stems = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
    splits = {}
    for name, own in stems.items():
        paths = [_one_of(folder, files, stem, f"{stem}.bin", f"{stem}.mat") for stem in own]
        pixels, labels = map(np.concatenate, zip(*map(read_cifar_batch, paths), strict=True))
        splits[name] = _from_bytes(pixels, labels, data)
    return tuple(_CIFAR_CLASSES.split()), splits, ()


def _mnist(folder: Path, files: Mapping[str, Path], data: Data) -> Splits:
    """LeCun's IDX files, gzipped or not; Fashion-MNIST and its like have the same form."""

    def read(stem: str, axes: int) -> NDArray[np.uint8]:
        names = (f"{stem}{mark}idx{axes}-ubyte{gz}" for mark in "-." for gz in ("", ".gz"))
        return read_idx(_one_of(folder, files, *names), axes)

    splits = {}
    for name, stem in (("train", "train"), ("test", "t10k")):
        pixels, labels = read(f"{stem}-images", 3), read(f"{stem}-labels", 1)
        if len(pixels) != len(labels):
            raise InputError(
                f"{stem}-images has {len(pixels):,} images, {stem}-labels {len(labels):,} labels"
            )
        splits[name] = _from_bytes(pixels[:, None], labels, data)
    count = max(int(split.labels.max()) for split in splits.values()) + 1
    return tuple(map(str, range(count))), splits, ()
