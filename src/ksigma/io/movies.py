"""Read movies lazily: video files through PyAV, stacks of pictures, and folders of frames."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Floats, Ints, check_size
from ksigma.errors import InputError, ParameterError
from ksigma.io.bands import lasting_bands
from ksigma.io.image_files import IMAGE_SUFFIXES, Pixels
from ksigma.io.images import Stack, as_shown, open_stack
from ksigma.io.regions import Region
from ksigma.io.sources import is_litter
from ksigma.parameters import check_positive
from ksigma.signals import COLOUR, LUMINANCE, PICTURE_TIME, Signal, channels_first

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif")

# FFmpeg would also take a playlist, and follow it to other files and hosts.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska,gif"}


def read_movie(
    path: str | Path,
    *,
    fps: float | None = None,
    variable: str | None = None,
    colour: bool = False,
    linearize: bool = False,
    keep_border: bool = False,
) -> Signal:
    """Open a movie. Its frames are decoded one at a time, as they are needed.

    Parameters
    ----------
    path
        An MP4, MOV, AVI, MKV, WebM or GIF file; a stack that `read_image` can read; or a folder
        of pictures, which play in the order of their names, with ``2`` before ``10``.
    fps
        Frames a second. A stack or a folder needs it, and it overrides a video's own rate.
    variable
        The array to take from a ``.npz`` or ``.mat`` file that holds several.
    colour
        Whether to give red, green and blue channels in place of the luminance.
    linearize
        Whether to undo the sRGB curve.
    keep_border
        Count a constant frame or letterbox as part of the movie.

    Returns
    -------
    Signal
        The frames, scaled as `read_image` scales a picture. If a video's frames last unequal
        times, the longer ones are repeated, so that each still appears at its own time. Its
        `counted` leaves out a border that every frame has, and transparent pixels.
    """
    path = Path(path)
    if fps is not None:
        check_positive(fps=fps)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file():
        shape, step, repeats = _survey(path)
        repeats = repeats if fps is None else np.ones_like(repeats)
        frames = partial(_video_frames, path, repeats, colour, linearize)
        length, visible = int(repeats.sum()), None
    else:
        files = frame_files(path) if path.is_dir() else [path]
        stacks = [open_stack(file, variable=variable) for file in files]
        shape, step, length = stacks[0].shape, PICTURE_TIME, sum(stack.count for stack in stacks)
        if length > 1 and fps is None:
            raise ParameterError(f"{path.name} does not say how fast it plays; give fps (--fps)")
        if other := next((stack for stack in stacks if stack.shape != shape), None):
            raise InputError(f"the frames {files[0].name} and {other.path.name} differ in size")
        frames = partial(_stack_frames, stacks, colour, linearize)
        visible = stacks[0].visible()
    channels = COLOUR if colour else LUMINANCE
    step, depth = 1 / fps if fps else step, 3 if colour else 1
    bands = (0, 0, 0, 0) if keep_border else lasting_bands(f.mean(axis=0) for f in frames())
    inside = Region(shape, bands).mask() & (True if visible is None else visible)
    return Signal(frames, (depth, *shape), step, channels, length, None if inside.all() else inside)


def frame_files(folder: Path) -> list[Path]:
    """The pictures in a folder itself, in the order in which a person would count them."""

    def counted(path: Path) -> list[Any]:
        parts = re.split(r"(\d+)", path.stem.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    files = [p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not is_litter(p)]
    if not files:
        raise InputError(f"{folder} holds no pictures to play as frames")
    return sorted(sorted(files), key=counted)


def _stack_frames(stacks: Sequence[Stack], colour: bool, linearize: bool) -> Iterator[Floats]:
    for stack in stacks:
        yield from map(channels_first, stack.frames(linearize=linearize, colour=colour))


@contextmanager
def _video(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its first video stream."""
    import av

    try:
        with av.open(str(path.absolute()), container_options=_CONTAINERS) as container:
            if not container.streams.video:
                raise InputError(f"{path.name} holds no video")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"{path.name} is damaged, or is no video: {error.strerror}") from None


def _survey(path: Path) -> tuple[tuple[int, int], float, Ints]:
    """The frames' shape, the time step, and for how many steps each frame stays."""
    with _video(path) as (container, stream):
        coded = stream.codec_context
        check_size(coded.width * coded.height, f"a frame of {path.name}")
        packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
        stamps = [(p.dts if p.pts is None else p.pts, p.duration or 0) for p in packets]
        tick, rate = float(stream.time_base), stream.average_rate or stream.guessed_rate
    with _video(path) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None:
            raise InputError(f"{path.name} holds no frames")
        rows, columns = _upright_rgb(first).shape[:2]
    if len(stamps) == 1:
        return (rows, columns), PICTURE_TIME, np.ones(1, int)
    stamps.sort()
    spans = tick * np.diff([*(start for start, _ in stamps), sum(stamps[-1])])
    if spans[:-1].max() <= 1.5 * spans[:-1].min() and path.suffix.lower() != ".gif":
        step = 1 / rate if rate else spans[:-1].mean()  # time stamps are rounded, and the rate not
        return (rows, columns), float(step), np.ones(len(spans), int)
    step = max(spans.min(), np.median(spans) / 4)
    ends = np.round(np.cumsum(spans) / step).astype(int)
    return (rows, columns), float(step), np.maximum(np.diff(ends, prepend=0), 1)


def _video_frames(path: Path, repeats: Ints, colour: bool, linearize: bool) -> Iterator[Floats]:
    from av.video.reformatter import VideoReformatter

    with _video(path) as (container, stream):
        reformatter, size = VideoReformatter(), None
        for frame, count in zip(container.decode(stream), chain(repeats, repeat(1)), strict=False):
            rgb = _upright_rgb(frame, reformatter)
            if rgb.shape != (size := size or rgb.shape):
                raise InputError(f"the frames of {path.name} differ in size")
            picture, _ = as_shown(path, Pixels(rgb, np.iinfo(rgb.dtype).max), linearize, colour)
            yield from repeat(channels_first(picture), count)


def _upright_rgb(frame: Any, reformatter: Any = None) -> NDArray[Any]:
    """A phone stores its video sideways, with the angle by which a player is to turn it."""
    deep = frame.format.components[0].bits > 8
    form = "rgb48le" if deep else "rgb24"
    converted = reformatter.reformat(frame, format=form, threads=1) if reformatter else frame
    return np.rot90(converted.to_ndarray(format=form), round(frame.rotation / 90))
