"""What results share: a row of numbers, a DataFrame, a table in a notebook, an axis to plot on."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class Result:
    """The base of a result whose headline numbers fit in one row."""

    def as_row(self) -> dict[str, object]:
        """The headline numbers by name."""
        raise NotImplementedError

    def to_dataframe(self) -> DataFrame:
        """`as_row` as a table of one row; concatenate several to compare them."""
        import pandas as pd

        return pd.DataFrame([self.as_row()])

    def _repr_html_(self) -> str:
        return self.to_dataframe().T.set_axis([type(self).__name__], axis=1).to_html()


def axes_or_new(ax: Axes | None) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
