"""Labelled images for training: class folders, CIFAR-10, MNIST, or patches of photographs."""

import gzip
import math
import pickle
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ksigma.arrays import Floats, Ints, check_size
from ksigma.errors import InputError, ParameterError
from ksigma.parameters import Count, InputPath, Parameters
from ksigma.stimuli.array_files import read_array, reading
from ksigma.stimuli.images import luminance
from ksigma.stimuli.sources import Source, find_images, is_litter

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
    """Images as float32 [image, colour, row, column], and each one's class number."""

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
    """Three splits that share no image. Each is shuffled, so its first images are a sample."""

    classes: tuple[str, ...]
    train: Split
    validation: Split
    test: Split


def load_dataset(data: Data | None = None) -> Dataset:
    """Read the images that `data` describes; by default, patches of the bundled photographs."""
    data = data or Data()
    rng = np.random.default_rng(_SPLIT_SEED)
    if data.path is None:
        classes, splits = _patches(data, rng)
    else:
        with _unpacked(data.path) as folder:
            classes, splits = _read_folder(folder, data)
    for name, share in (("test", data.test_share), ("validation", data.validation_share)):
        if name not in splits:
            kept, held = _hold_out(splits["train"].labels, share, classes, rng)
            splits["train"], splits[name] = splits["train"][kept], splits["train"][held]
    train, validation, test = (
        splits[name][rng.permutation(len(splits[name]))] for name in ("train", "validation", "test")
    )
    return Dataset(classes, train, validation, test)


Splits = tuple[tuple[str, ...], dict[str, Split]]


def _hold_out(
    labels: Ints, share: float, classes: Sequence[str], rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Indices to keep and to hold out, with at least one of every class on each side."""
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        if len(members) < 2:
            raise InputError(
                f"class {classes[label]!r} has too few images to give one each to training, "
                "validation and testing; add some"
            )
        held[rng.choice(members, max(1, round(share * len(members))), replace=False)] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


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
    return classes, {
        name: Split(np.array(patches[name], np.float32), labels.repeat(counts[name]))
        for name in shares
    }


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The folder that holds the data: `path`, or a temporary one if that is an archive."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with tempfile.TemporaryDirectory(prefix="ksigma-data-") as scratch:
        folder = path
        if path.is_file():
            folder = Path(scratch, path.name)
            formats = {
                s: name for name, suffixes, _ in shutil.get_unpack_formats() for s in suffixes
            }
            kind = next((formats[s] for s in formats if path.name.lower().endswith(s)), None)
            if kind is None:
                raise InputError(f"{path.name} is no folder or archive; name the data's folder")
            with reading(path):  # the filter keeps a tar's members inside; ZIP does that unasked
                shutil.unpack_archive(path, folder, kind, filter=None if kind == "zip" else "data")
        yield folder


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_litter(path))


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
    folders = _subfolders(root)
    parts = {_SPLIT_FOLDERS[p.name.lower()]: p for p in folders if p.name.lower() in _SPLIT_FOLDERS}
    if "train" not in parts or not _subfolders(parts["train"]):  # a train can be a class, too
        parts = {"train": root}
    classes = tuple(path.name for path in _subfolders(parts["train"]))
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
    return classes, splits


def _class_images(part: Path, classes: Sequence[str]) -> list[tuple[Source, int]]:
    """Each image below `part`, labelled with its path from there, and its class number."""
    folders = _subfolders(part)
    if not folders:
        raise InputError(f"{part.name} holds no class folders; sort its images into some")
    labelled = []
    for folder in folders:
        place = f"{part.name}/{folder.name}"
        if folder.name not in classes:
            raise InputError(f"class {place} has no training images; add some, or remove it")
        try:
            sources = find_images([folder])
        except InputError:
            raise InputError(f"class {place} is empty; add images, or remove it") from None
        label = classes.index(folder.name)
        labelled += [(Source(s.path, f"{place}/{s.label}", s.frame), label) for s in sources]
    return labelled


def read_planes(source: Source, colour: bool) -> Floats:
    """A picture as [colour, row, column]: red, green and blue, or luminance alone."""
    try:
        return np.moveaxis(source.read_colour(), 2, 0) if colour else source.read()[None]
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
        pixels, labels = map(np.concatenate, zip(*map(_cifar_batch, paths), strict=True))
        splits[name] = _from_bytes(pixels, labels, data)
    return tuple(_CIFAR_CLASSES.split()), splits


def _cifar_batch(path: Path) -> tuple[NDArray[np.uint8], Ints]:
    with reading(path):
        if path.suffix == ".bin":
            records = np.fromfile(path, np.uint8).reshape(-1, 3073)
            pixels, labels = records[:, 1:], records[:, 0]
        elif path.suffix == ".mat":
            pixels, labels = (read_array(path, variable=name) for name in ("data", "labels"))
        else:
            with path.open("rb") as file:
                batch = _ArrayUnpickler(file, encoding="bytes").load()
            pixels, labels = batch[b"data"].array(), np.array(batch[b"labels"])
        if pixels.dtype != np.uint8 or not np.isin(labels, range(10)).all():
            raise InputError(f"{path.name} is not a batch of CIFAR-10; download it again")
        return pixels.reshape(labels.size, 3, 32, 32), labels.ravel()


class _Recorded:
    """Stands in for NumPy's classes in a pickle: it keeps their state, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def array(self) -> NDArray[np.uint8]:
        _, shape, _, fortran, buffer = self.state
        return np.frombuffer(buffer, np.uint8).reshape(shape, order="F" if fortran else "C")


class _ArrayUnpickler(pickle.Unpickler):
    """Reads CIFAR-10's pickles without importing or calling anything that they name."""

    def find_class(self, module: str, name: str) -> type[_Recorded]:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Recorded
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which CIFAR-10 does not")


def _mnist(folder: Path, files: Mapping[str, Path], data: Data) -> Splits:
    """LeCun's IDX files, gzipped or not; Fashion-MNIST and its like have the same form."""

    def read(stem: str, axes: int) -> NDArray[np.uint8]:
        names = (f"{stem}{mark}idx{axes}-ubyte{gz}" for mark in "-." for gz in ("", ".gz"))
        return _idx(_one_of(folder, files, *names), axes)

    splits = {}
    for name, stem in (("train", "train"), ("test", "t10k")):
        pixels, labels = read(f"{stem}-images", 3), read(f"{stem}-labels", 1)
        if len(pixels) != len(labels):
            raise InputError(
                f"{stem}-images has {len(pixels):,} images, {stem}-labels {len(labels):,} labels"
            )
        splits[name] = _from_bytes(pixels[:, None], labels, data)
    count = max(int(split.labels.max()) for split in splits.values()) + 1
    return tuple(map(str, range(count))), splits


def _idx(path: Path, axes: int) -> NDArray[np.uint8]:
    with reading(path), gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        if file.read(4) != bytes([0, 0, 8, axes]):
            raise InputError(f"{path.name} is not an IDX file of bytes in {axes} dimensions")
        shape = np.frombuffer(file.read(4 * axes), ">u4").tolist()
        check_size(math.prod(shape), path.name)
        return np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
