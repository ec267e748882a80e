"""Which pixels of a picture count: not those of a frame or margin, and not transparent ones."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksigma.arrays import Floats, Mask
from ksigma.arrays import PartlyCounted as PartlyCounted
from ksigma.io.bands import Bands, find_bands

_SIDES = ("at the top", "at the bottom", "on the left", "on the right")


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a picture that counts.

    Filter ``crop(picture)``, take statistics of ``select(responses)``, and give a result the
    picture's shape again with ``expand(result)``. Where everything counts, all three return
    what they are given.

    Attributes
    ----------
    shape
        The rows and columns of the whole picture.
    bands
        How many rows are left out at the top and the bottom, and how many columns on the left
        and the right.
    counted
        Which pixels inside the bands count, or None if all do.
    hidden
        How many pixels are transparent, or how many values are missing.
    omissions
        In words, whatever is left out besides the bands.

    Examples
    --------
    >>> framed = np.pad(np.random.default_rng(0).random((40, 60)), 2)
    >>> region = Region.of(framed)
    >>> region.crop(framed).shape, region.expand(np.ones((40, 60))).shape
    ((40, 60), (44, 64))
    """

    shape: tuple[int, ...]
    bands: Bands = (0, 0, 0, 0)
    counted: Mask | None = field(default=None, repr=False)
    hidden: int = 0
    omissions: tuple[str, ...] = ()

    @classmethod
    def of(cls, image: Floats, visible: Mask | None = None, *, keep_border: bool = False) -> Self:
        """Find the part of a picture that counts.

        Parameters
        ----------
        image
            The picture's luminance, indexed [y, x].
        visible
            Which pixels are not transparent; by default all.
        keep_border
            Count a constant band along a side as part of the picture.

        Returns
        -------
        Region
            What is left without transparent pixels and constant bands.
        """
        outer = cls(image.shape, (0, 0, 0, 0) if visible is None else _empty_sides(visible))
        more = (0, 0, 0, 0) if keep_border else find_bands(outer.crop(image))
        top, bottom, left, right = (a + b for a, b in zip(outer.bands, more, strict=True))
        region = cls(image.shape, (top, bottom, left, right))
        if visible is None:
            return region
        counted, hidden = region.crop(visible), visible.size - int(np.count_nonzero(visible))
        said = (f"{hidden:,} transparent pixels",) * bool(hidden)
        return cls(image.shape, region.bands, None if counted.all() else counted, hidden, said)

    @property
    def box(self) -> tuple[slice, slice]:
        """The rows and the columns inside the bands."""
        top, bottom, left, right = self.bands
        return slice(top, -bottom or None), slice(left, -right or None)

    @property
    def is_whole(self) -> bool:
        """Whether every pixel counts."""
        return self.counted is None and not any(self.bands)

    @property
    def note(self) -> str:
        """What is left out, in words for a row of results; empty if nothing is."""
        sides = [f"{width} {side}" for width, side in zip(self.bands, _SIDES, strict=True) if width]
        parts = [f"a constant border (pixels: {', '.join(sides)})"] * bool(sides)
        parts += self.omissions
        return "left out " + " and ".join(parts) if parts else ""

    def crop(self, values: NDArray[Any]) -> NDArray[Any]:
        """Cut the bands off.

        Parameters
        ----------
        values
            An array [..., y, x] of the whole picture's size.

        Returns
        -------
        ndarray
            A view of the part inside the bands.
        """
        return values[(..., *self.box)] if any(self.bands) else values

    def select(self, values: NDArray[Any]) -> NDArray[Any]:
        """Keep the values that count.

        Parameters
        ----------
        values
            An array [..., y, x] of the cropped picture's size.

        Returns
        -------
        ndarray
            `values` itself if they all count, and otherwise those that do, as [..., pixel].
        """
        return values if self.counted is None else values[..., self.counted]

    def expand(self, values: ArrayLike, fill: float = 0) -> NDArray[Any]:
        """Give a result the whole picture's shape.

        Parameters
        ----------
        values
            A cropped array [..., y, x], or a flat one from `select`.
        fill
            The value for every pixel that does not count. In a mask, 0 is False.

        Returns
        -------
        ndarray
            An array [..., y, x] of the whole picture's size.
        """
        array = np.asarray(values)
        if self.is_whole:
            return array
        leading = array.shape[: max(array.ndim - len(self.shape), 0)]
        whole = np.full((*leading, *self.shape), fill, array.dtype)
        if self.counted is None:
            self.crop(whole)[...] = array
        else:
            self.crop(whole)[..., self.counted] = array if array.ndim == 1 else self.select(array)
        return whole

    def mask(self) -> Mask:
        """Mark the pixels that count.

        Returns
        -------
        ndarray of bool
            True where a pixel counts, in the whole picture's shape.
        """
        return self.expand(self.crop(np.ones(self.shape, bool)))

    def masked(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give a result the whole picture's shape, and mask what does not count.

        Parameters
        ----------
        values
            A cropped array [..., y, x].

        Returns
        -------
        ndarray
            A masked array with 0 under its mask, or `values` itself if every pixel counts.
        """
        return values if self.is_whole else self.marked(self.expand(values))

    def marked(self, whole: NDArray[Any]) -> NDArray[Any]:
        """Mask what does not count, and leave the values as they are.

        Parameters
        ----------
        whole
            An array [..., y, x] of the whole picture's size.

        Returns
        -------
        ndarray
            A masked array, or `whole` itself if every pixel counts.
        """
        if self.is_whole:
            return whole
        marked = whole.view(PartlyCounted)
        marked.mask = np.broadcast_to(~self.mask(), whole.shape)
        return marked


def unmask(values: ArrayLike) -> tuple[Region, Any]:
    """The region that a `PartlyCounted` array masks, and its values without the bands.

    Any other array comes back as it is, with a region in which everything counts.
    """
    if not isinstance(values, PartlyCounted) or not np.any(values.mask) or np.all(values.mask):
        return Region(getattr(values, "shape", ())), values
    channels = tuple(range(values.ndim - 2))  # which share their pixels
    visible = ~np.asarray(np.any(values.mask, axis=channels))
    region = Region(visible.shape, _empty_sides(visible) if visible.ndim == 2 else (0, 0, 0, 0))
    inside = region.crop(visible)
    region = replace(region, counted=None if inside.all() else inside)
    return region, np.ascontiguousarray(region.crop(values.data))


def unmask_picture(picture: ArrayLike) -> tuple[Region, Any]:
    """`unmask` for a picture that is grey [y, x], or in colour [y, x, RGB]."""
    if not isinstance(picture, PartlyCounted) or picture.ndim != 3:
        return unmask(picture)
    region, planes = unmask(np.moveaxis(picture, -1, 0))
    return region, np.moveaxis(planes, 0, -1)


def counted(values: ArrayLike) -> Any:
    """The values that a statistic should see: all of them, unless they are `PartlyCounted`."""
    region, inside = unmask(values)
    return region.select(inside)


def _empty_sides(visible: Mask) -> Bands:
    rows, columns = np.asarray(visible.any(axis=1)), np.asarray(visible.any(axis=0))
    top, bottom, left, right = (int(a.argmax()) for a in (rows, rows[::-1], columns, columns[::-1]))
    return top, bottom, left, right
