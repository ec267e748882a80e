"""From the files and folders that a user names to a list of pictures with distinct labels."""

import os
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ksigma.arrays import Floats
from ksigma.errors import InputError
from ksigma.io.images import IMAGE_SUFFIXES, Limit, Picture, open_stack, read_picture

# The scenes and textures that ship inside scikit-image; its other data need a download.
_BUNDLED = (
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "moon.png",
    "motorcycle_left.png",
    "rocket.jpg",
)
# Pictures that cannot be read still get a row that says so.
_UNREAD = (
    ".heic",
    ".heif",
    ".avif",
    ".jp2",
    ".jxl",
    ".exr",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".dng",
)


@dataclass(frozen=True)
class Source:
    """One picture: a file, or a frame of one.

    Attributes
    ----------
    path
        The file.
    label
        The picture's name in tables and figures.
    frame
        Its place in a stack, counted from 0.
    variable
        Its array in a ``.npz`` or ``.mat`` file that holds several.
    """

    path: Path
    label: str
    frame: int | None = None
    variable: str | None = None

    def seed(self, run_seed: int) -> int:
        """Derive this picture's own seed.

        Parameters
        ----------
        run_seed
            The seed of the whole run.

        Returns
        -------
        int
            A seed that stays the same when pictures are added or workers change.
        """
        return run_seed << 32 | zlib.crc32(self.label.encode())

    def picture(
        self,
        *,
        linearize: bool = False,
        colour: bool = False,
        keep_border: bool = False,
        limit: Limit | None = None,
    ) -> Picture:
        """Read it, and find the part that counts.

        Parameters
        ----------
        linearize, colour, keep_border, limit
            As in `read_picture`.

        Returns
        -------
        Picture
            Its values and its `Region`.
        """
        return read_picture(
            self.path,
            variable=self.variable,
            frame=self.frame,
            linearize=linearize,
            colour=colour,
            keep_border=keep_border,
            limit=limit,
        )

    def read(self, *, linearize: bool = False) -> Floats:
        """Read all of it as luminance, with any border.

        Parameters
        ----------
        linearize
            Undo the sRGB transfer curve first.

        Returns
        -------
        ndarray
            Floats [y, x].
        """
        return self.picture(linearize=linearize, keep_border=True).whole

    def read_colour(self, *, linearize: bool = False) -> Floats:
        """Read all of it in colour, with any border.

        Parameters
        ----------
        linearize
            Undo the sRGB transfer curve first.

        Returns
        -------
        ndarray
            Floats [y, x, RGB].
        """
        return self.picture(linearize=linearize, colour=True, keep_border=True).whole


def bundled_photographs() -> list[Path]:
    """Find the photographs that come with scikit-image.

    Returns
    -------
    list of Path
        Eleven scenes and textures, which need no download.
    """
    spec = find_spec("skimage")  # found, not imported: that takes a third of a second
    if spec is None or spec.origin is None:
        raise InputError("the bundled photographs come with scikit-image; install it")
    return [Path(spec.origin).parent / "data" / name for name in _BUNDLED]


def find_images(inputs: Iterable[str | Path] = (), *, variable: str | None = None) -> list[Source]:
    """List every picture in some files and folders, from their headers.

    Parameters
    ----------
    inputs
        Files, and folders to search with their subfolders; with none, the bundled photographs.
    variable
        The array to take from a ``.npz`` or ``.mat`` file that holds several.

    Returns
    -------
    list of Source
        One for each picture. A stack gives one for each frame, labelled ``name[frame]``.
    """
    files = find_files(list(inputs) or bundled_photographs(), (*IMAGE_SUFFIXES, *_UNREAD))
    sources = []
    for path, label in files.items():
        try:
            count = open_stack(path, variable=variable).count
        except InputError:
            count = 1  # reading it will give the reason
        if count <= 1:
            sources.append(Source(path, label, None, variable))
        else:
            sources += [Source(path, f"{label}[{i}]", i, variable) for i in range(count)]
    return sources


def find_files(inputs: Iterable[str | Path], suffixes: Collection[str]) -> dict[Path, str]:
    """The files named, and those with these suffixes under the folders named, with labels.

    A label is the path below the folder named, longer where two would be equal. Hidden files,
    other litter and ksigma's own run folders are passed over.
    """
    labels: dict[Path, Path] = {}
    for given in inputs:
        root = Path(os.path.abspath(given))  # noqa: PTH100 (drops "..", keeps a link's name)
        if not root.exists():
            raise InputError(f"{given} does not exist")
        found = [p for p in walk(root) if p.suffix.lower() in suffixes] if root.is_dir() else [root]
        if not found:
            raise InputError(f"{given} holds no file that ends in {', '.join(suffixes)}")
        for path in found:
            labels.setdefault(path, path.relative_to(root if root.is_dir() else root.parent))
    counts = Counter(labels.values())
    if len(counts) < len(labels):
        common = os.path.commonpath(list(labels))
        labels = {path: path.relative_to(common) for path in labels}
    return {
        path: os.fsencode(label.as_posix()).decode(errors="backslashreplace")
        for path, label in labels.items()
    }


def is_litter(path: Path) -> bool:
    """Whether a file or folder is hidden, or one that an operating system leaves about."""
    return path.name.startswith((".", "~$")) or path.name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def walk(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Every file under a folder, in order, but for litter and ksigma's own run folders."""
    seen = set() if seen is None else seen
    seen.add(folder.resolve())
    for path in sorted(path for path in folder.iterdir() if not is_litter(path)):
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen and not _is_run(path / "run.json"):
            yield from walk(path, seen)


def _is_run(manifest: Path) -> bool:
    return manifest.is_file() and b'"ksigma":' in manifest.read_bytes()
