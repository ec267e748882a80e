"""The measurements that hypotheses draw on. Each table is made on first use, and only once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksigma.arrays import Floats
from ksigma.errors import InputError, NoResultError, ParameterError
from ksigma.io.sources import Source
from ksigma.runner.executor import Workers, map_items
from ksigma.runner.rows import Row, column, columns_of, where
from ksigma.runner.runs import RunWriter
from ksigma.studies.hypotheses import measures
from ksigma.studies.hypotheses.settings import StudySettings
from ksigma.studies.lateral.experiment import loop_effects, plan
from ksigma.studies.responses import failed_row


@dataclass(frozen=True)
class Columns:
    """A table read by column: ``table["sigma"]`` is an array, with NaN where a row has none.

    A name that is no column raises a `ParameterError`. `names` are those of the whole table, of
    which `rows` may be a part.
    """

    rows: Sequence[Row]
    names: Collection[str] = ()

    def __getitem__(self, name: str) -> Floats:
        self._check(name)
        if any(isinstance(row.get(name), str) for row in self.rows):
            raise ParameterError(f"the column {name!r} holds text; read it with .text({name!r})")
        return column(self.rows, name)

    def text(self, name: str) -> NDArray[np.str_]:
        """A column of text, with ``""`` where a row has none."""
        self._check(name)
        return np.array([row.get(name) or "" for row in self.rows], dtype=str)

    def where(self, **conditions: object) -> "Columns":
        """The rows that have these values."""
        for name in conditions:
            self._check(name)
        return Columns(where(self.rows, **conditions), self.names or columns_of(self.rows))

    def _check(self, name: str) -> None:
        names = self.names or columns_of(self.rows)
        if names and name not in names:
            guess = "".join(f"Did you mean {x!r}? " for x in get_close_matches(str(name), names, 1))
            raise ParameterError(
                f"nothing called {name!r} was measured. {guess}The table has {', '.join(names)}"
            )


class StudyData:
    """What a hypothesis is given. Each table is also saved in the run folder, under its name.

    Parameters
    ----------
    settings
        The study's settings, which a hypothesis can read as ``data.settings``.
    sources
        Its inputs.
    run, workers
        Where the tables are saved, and who computes them.
    """

    def __init__(
        self, settings: StudySettings, sources: list[Source], run: RunWriter, workers: Workers
    ) -> None:
        self.settings = settings
        self._sources, self._run, self._workers = sources, run, workers
        self._tables: dict[str, Columns] = {}
        self.failures: list[Row] = []
        self.trimmed: list[Row] = []

    def table(
        self, name: str, measure: Callable[[StudySettings, Any], Row], items: Sequence[Any]
    ) -> Columns:
        """Make a table of your own on the workers, once, and save it as ``<name>.csv``.

        Parameters
        ----------
        name
            The table's name. A second call with that name returns the first one's table.
        measure
            A function of the settings and one item that returns a row, as a dictionary. Where
            it has no number for a column, it should give None.
        items
            What the rows are of, such as `sources` or a range of seeds.

        Returns
        -------
        Columns
            The table, in which ``table["column"]`` is an array.
        """
        if name not in self._tables:
            description = name.replace("_", ": ").capitalize()
            function = partial(measure, self.settings)
            rows = self._run.map(function, items, self._workers, description, name=name)
            self._run.save_table(name, rows)
            self._tables[name] = Columns(rows)
        return self._tables[name]

    @cached_property
    def images(self) -> Columns:
        """For each usable image, the theory's numbers; ``scrambled_…`` of a scrambled copy."""
        measure = partial(measures.measure_image, self.settings)
        rows = self._run.map(
            measure, self._sources, self._workers, "Images", name="images", failed=failed_row
        )
        self._run.save_table("images", rows)
        self.failures = [row for row in rows if row["status"] != "ok"]
        self.trimmed = [{n: row[n] for n in ("source", "note")} for row in rows if row.get("note")]
        return Columns([row for row in rows if row["status"] == "ok"])

    @property
    def sources(self) -> list[Source]:
        """The usable images, in the order of `images`."""
        usable = set(self.images.text("source"))
        if not usable:
            raise NoResultError("none of the images could be used")
        return [source for source in self._sources if source.label in usable]

    def per_image(self, function: Callable[[Floats], float]) -> Floats:
        """Apply a function to each usable image, on the workers.

        Parameters
        ----------
        function
            From an image's luminance, without any constant border, to a number. With ready
            responses, it is given those.

        Returns
        -------
        ndarray
            A number for each of `sources`; NaN where the function found none.
        """
        measure = partial(_of_image, function, self.settings)
        return np.array(map_items(measure, self.sources, self._workers, "Images"), dtype=np.float64)

    @property
    def tails(self) -> Columns:
        """For each image, the power-law verdicts ``from_sigma`` and ``searched``."""
        return self.table("tails", measures.measure_tails, self.sources)

    @property
    def attended(self) -> Columns:
        """For each image, the tail index and L2/σ of its energy, normalized and attended."""
        if not self.settings.is_energy:
            raise NoResultError(
                "this claim is about the built-in energy of pictures, which was not used"
            )
        return self.table("attended", measures.measure_attended, self.sources)

    @property
    def noise(self) -> Columns:
        """For each seed, the columns of `images`, `tails` and `attended` for white noise."""
        return self.table("noise", measures.measure_noise, range(self.settings.seeds))

    @property
    def circuits(self) -> Columns:
        """For each image, each circuit's σ over the analytic one, and its error over time."""
        return self.table("circuits", measures.measure_circuits, self.sources)

    @property
    def populations(self) -> Columns:
        """For each seed, the spiking circuit's error at several population sizes."""
        sources = self.sources
        chosen = np.random.default_rng([self.settings.seed, 4]).integers(
            len(sources), size=self.settings.seeds
        )
        items = [(sources[index], number) for number, index in enumerate(chosen)]
        return self.table("populations", measures.measure_populations, items)

    def regimes(self, form: str) -> Columns:
        """Measure attention's gain on random scenes.

        Parameters
        ----------
        form
            ``"formula"``, ``"rate"`` or ``"spiking"``.

        Returns
        -------
        Columns
            For each scene, response gain's share under a large and under a small field.
        """
        items = [(form, number) for number in range(self.settings.scenes)]
        return self.table(f"regimes_{form}", measures.measure_regimes, items)

    @cached_property
    def lateral(self) -> Columns:
        """For each network, condition, system and scope, what the loops changed."""
        measure, networks = plan(self.settings.lateral.replace(seed=self.settings.seed))
        results = self._run.map(measure, networks, self._workers, "Networks", name="lateral")
        rows = loop_effects(row for result in results for row in result["rows"])
        self._run.save_table("lateral", rows)
        return Columns(rows)


def _of_image(
    function: Callable[[Floats], float], settings: StudySettings, source: Source
) -> float:
    try:
        if not settings.takes_pictures:
            return function(settings.responses(source))
        picture = source.picture(linearize=settings.linearize, keep_border=settings.keep_border)
        return function(picture.image)
    except (InputError, NoResultError):
        return np.nan
