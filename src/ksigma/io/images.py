"""Read pictures and stacks of pictures, as luminance or as RGB."""

import math
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Floats, Mask, check_size, finite_array
from ksigma.errors import InputError
from ksigma.fast.kernels import kernel
from ksigma.fast.startup import make_room
from ksigma.io.image_files import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from ksigma.io.image_files import VAN_HATEREN, Frames, Pixels, open_frames
from ksigma.io.regions import Region
from ksigma.io.stored import reading
from ksigma.io.transparency import flatten
from ksigma.signals import channels_first

_LARGE = 4_000_000

Limit = tuple[int, str]
"""The most pixels that something takes, and its name, such as ``"the contour model"``."""


@dataclass(frozen=True, eq=False)
class Picture:
    """A picture, and the part of it that counts.

    Attributes
    ----------
    whole
        All of it, as luminance [y, x] or as colour [y, x, RGB].
    region
        The part that is left without constant bands and transparent pixels.
    """

    whole: Floats = field(repr=False)
    region: Region

    @property
    def image(self) -> Floats:
        """The picture without its bands. This is what filters should be given."""
        return np.ascontiguousarray(self.whole[self.region.box])


def read_picture(
    path: str | Path,
    *,
    variable: str | None = None,
    frame: int | None = None,
    linearize: bool = False,
    colour: bool = False,
    keep_border: bool = False,
    limit: Limit | None = None,
) -> Picture:
    """Read a picture, and find the part of it that counts.

    Parameters
    ----------
    path, variable, frame, linearize, keep_border
        As in `read_image`.
    colour
        Keep red, green and blue, in place of luminance.
    limit
        A number of pixels, and the name of what takes no more. A larger picture is refused from
        its header, before it is decoded.

    Returns
    -------
    Picture
        Its values and its `Region`.
    """
    pixels = _one_frame(Path(path), variable, frame, limit)
    whole, visible = as_shown(Path(path), pixels, linearize, colour)
    return Picture(whole, Region.of(grey(whole), visible, keep_border=keep_border))


def read_image(
    path: str | Path,
    *,
    variable: str | None = None,
    frame: int | None = None,
    linearize: bool = False,
    keep_border: bool = False,
) -> Floats:
    """Read a picture as luminance.

    Parameters
    ----------
    path
        PNG, JPEG, TIFF, BMP, PGM, WebP, GIF, van Hateren ``.iml`` or ``.imc``, ``.npy``,
        ``.npz`` or ``.mat``. EXIF rotation is applied.
    variable
        The array to take from a ``.npz`` or ``.mat`` file that holds several.
    frame
        The picture to take from a stack, counted from 0.
    linearize
        Undo the sRGB transfer curve first. Van Hateren's files are linear already.
    keep_border
        Count a constant frame or margin as part of the picture.

    Returns
    -------
    ndarray
        Floats [y, x], with integer samples scaled to [0, 1]. If the picture has a constant border
        or transparent pixels, this is a masked array, and ksigma's filters, thresholds and tail
        tests leave the masked pixels out.

    Examples
    --------
    >>> from ksigma.stimuli import bundled_photographs
    >>> read_image(bundled_photographs()[3]).shape
    (300, 451)
    """
    picture = read_picture(
        path, variable=variable, frame=frame, linearize=linearize, keep_border=keep_border
    )
    return picture.region.marked(picture.whole)


def read_colour(
    path: str | Path,
    *,
    variable: str | None = None,
    frame: int | None = None,
    linearize: bool = False,
    keep_border: bool = False,
) -> Floats:
    """Read a picture in colour.

    Parameters
    ----------
    path, variable, frame, linearize, keep_border
        As in `read_image`.

    Returns
    -------
    ndarray
        Floats [y, x, RGB]. A grey picture fills all three channels. A constant border and
        transparent pixels are masked, as in `read_image`.
    """
    picture = read_picture(
        path,
        variable=variable,
        frame=frame,
        linearize=linearize,
        colour=True,
        keep_border=keep_border,
    )
    return np.moveaxis(picture.region.marked(channels_first(picture.whole)), 0, -1)


@dataclass(frozen=True)
class Stack:
    """The pictures in one file, as its header describes them. `open_stack` makes one.

    Attributes
    ----------
    path, variable
        The file, and the array in it if it holds several.
    count
        The number of frames, which is 1 for an ordinary picture.
    shape
        The rows and columns of the first frame.
    """

    path: Path
    variable: str | None
    count: int
    shape: tuple[int, int]

    def frames(self, *, linearize: bool = False, colour: bool = False) -> Iterator[Floats]:
        """Decode each frame in turn, as `read_image` does, or `read_colour` with `colour`."""
        for pixels in self.pixels():
            yield as_shown(self.path, pixels, linearize, colour)[0]

    def visible(self) -> Mask | None:
        """Which pixels of the first frame count, if some are transparent."""
        return as_shown(self.path, next(self.pixels()), False, False)[1]

    def pixels(self) -> Iterator[Pixels]:
        """Each frame's samples, before any scaling. All frames must be of one size."""
        with reading(self.path), open_frames(self.path, self.variable) as frames:
            for index in range(self.count):
                if frames.shape(index) != self.shape:
                    raise InputError(f"{self.path.name}: frames 0 and {index} differ in size")
                yield _decode(self.path, frames, index)


def open_stack(path: str | Path, *, variable: str | None = None) -> Stack:
    """Read the header of a picture or a stack, and decode nothing."""
    with reading(Path(path)), open_frames(Path(path), variable) as frames:
        rows, columns = frames.shape(0)
        return Stack(Path(path), variable, frames.count, (rows, columns))


def read_samples(path: Path, limit: Limit | None = None) -> Floats:
    """The numbers that a picture stores, unscaled, and NaN where it is transparent.

    A stack gives [frame, y, x].
    """
    stack = open_stack(path)
    admit(stack.count * math.prod(stack.shape), path.name, limit)
    values = np.empty((stack.count, *stack.shape))
    for frame, pixels in zip(values, stack.pixels(), strict=True):
        frame[...] = _responses(path, pixels)
        if pixels.opacity is not None:
            frame[pixels.opacity == 0] = np.nan
    return values[0] if stack.count == 1 else values


def _responses(path: Path, pixels: Pixels) -> NDArray[Any]:
    """A colour table is either a way to display numbers, or a way to store a grey picture."""
    if pixels.stored is not None:
        if pixels.table is None:
            return pixels.stored
        table = pixels.table.astype(float)
        steps = np.abs(np.diff(table, axis=0)).max(axis=1, initial=0) / pixels.white
        is_ramp = len(table) >= 16 and steps.max() < 0.25
        is_grey = not np.ptp(table[np.unique(pixels.stored)], axis=1).any()
        if is_ramp and (len(table) >= 256 or not is_grey):
            return pixels.stored
        if not is_grey:
            raise InputError(
                f"{path.name} has a palette that is neither grey nor a colour scale, so either "
                "its numbers or its colours may be the responses; save those as a grey picture"
            )
    return grey(pixels.samples)


def grey(picture: NDArray[Any]) -> NDArray[Any]:
    """A grey picture as it is, or the `luminance` of a colour one."""
    return picture if picture.ndim == 2 else luminance(picture)


def luminance(samples: NDArray[Any], white: float = 1.0) -> Floats:
    """The luminance of [..., RGB] samples, as a share of `white`."""
    pixels = samples if samples.dtype == np.uint8 else samples.astype(np.float64, copy=False)
    flat = np.ascontiguousarray(pixels).reshape(-1)
    flat.flags.writeable = False  # of this view: one kind of array to compile for
    total = np.empty(samples.shape[:-1])
    _weigh(flat, float(white), total.reshape(-1))
    return total


@kernel
def _weigh(rgb: NDArray[Any], white: float, total: Floats) -> None:
    """ITU-R BT.709 in ten-thousandths: whole numbers keep a grey picture exact in any format."""
    for i in range(len(total)):
        total[i] = (2126 * rgb[3 * i] + 7152 * rgb[3 * i + 1] + 722 * rgb[3 * i + 2]) / (
            1e4 * white
        )


class _OpenFile:
    """A file that stays open for as long as this object lives, and the frame read last."""

    def __init__(self, path: Path, variable: str | None, key: object) -> None:
        closing = ExitStack()
        self.key, self.index = key, 0
        self.frames = closing.enter_context(open_frames(path, variable))
        weakref.finalize(self, closing.close)


_latest = threading.local()


def _one_frame(
    path: Path, variable: str | None, frame: int | None, limit: Limit | None = None
) -> Pixels:
    """Decode one frame. A stack stays open until its last frame, or until another file is read.

    Otherwise a batch would unpack a compressed stack from its start for every frame.
    """
    index = frame or 0
    with reading(path):
        status = path.stat()
        key = (path.absolute(), variable, status.st_size, status.st_mtime_ns, os.getpid())
        file = _latest.__dict__.pop("file", None)
        if file is None or file.key != key or index < file.index:
            file = _OpenFile(path, variable, key)
        count = file.frames.count
        if frame is None and count > 1:
            raise InputError(f"{path.name} is a stack of {count} pictures; choose a frame")
        if not 0 <= index < count:
            raise InputError(f"{path.name} has no frame {index}; it holds {count}")
        pixels = _decode(path, file.frames, index, limit)
    if index < count - 1:
        file.index, _latest.file = index, file
    return pixels


def admit(count: int, name: str, limit: Limit | None) -> None:
    """Get ready to read `count` values, or refuse them if they are past a limit."""
    check_size(count, name)
    if limit and count > limit[0]:
        raise InputError(
            f"{name} has {count:,} values, past the limit of {limit[0]:,} for {limit[1]}; "
            "crop or subsample it"
        )
    if count > _LARGE:
        make_room(count)


def _decode(path: Path, frames: Frames, index: int, limit: Limit | None = None) -> Pixels:
    admit(math.prod(frames.shape(index)), path.name, limit)
    pixels = frames.decode(index)
    if pixels.opacity is not None:
        if not pixels.opacity.any():
            raise InputError(f"{path.name} is wholly transparent")
        hidden = pixels.opacity == 0
        shown = np.where(
            hidden if pixels.samples.ndim == 2 else hidden[..., None], 0, pixels.samples
        )
        pixels = replace(pixels, samples=shown)
    if pixels.samples.dtype.kind not in "biu" or not pixels.samples.size:
        for channel in channels_first(pixels.samples):
            finite_array(channel, path.name)
    return pixels


def as_shown(
    path: Path, pixels: Pixels, linearize: bool, colour: bool
) -> tuple[Floats, Mask | None]:
    """A frame as a viewer shows it, and which of its pixels count, if not all do."""
    samples, white, visible = pixels.samples, pixels.white, None
    if pixels.opacity is not None:
        samples, visible = flatten(samples.astype(np.float64), pixels.opacity, white)
    if linearize and path.suffix.lower() not in VAN_HATEREN:
        coded, white = np.divide(samples, white, dtype=np.float64), 1.0
        if coded.min() < 0 or coded.max() > 1 + 1e-12:
            raise InputError(
                f"{path.name} has values outside [0, 1], so it is not sRGB to linearize"
            )
        # IEC 61966-2-1
        samples = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    if samples.ndim == 3 and not colour:
        return luminance(samples, white), visible
    planes = np.dstack([samples] * 3) if samples.ndim == 2 and colour else samples
    return np.divide(planes, white, dtype=np.float64), visible
