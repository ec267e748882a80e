"""Measure a batch, and picture a few of its images while their results are at hand."""

from functools import partial
from pathlib import Path

from ksigma.runner.executor import Workers, map_items
from ksigma.runner.report import spread_evenly
from ksigma.runner.rows import Row
from ksigma.runner.runs import RunWriter
from ksigma.studies.threshold.measure import Item, empty_row, measure_with_row
from ksigma.studies.threshold.portrait import Portrait, portray
from ksigma.studies.threshold.settings import ThresholdSettings

_Result = tuple[int, Row, Portrait | None]


def measure_batch(
    settings: ThresholdSettings,
    items: list[Item],
    run: RunWriter,
    workers: Workers,
    description: str,
    name: str = "results",
) -> tuple[list[Row], list[Portrait]]:
    """Every item's row, and portraits spread evenly over those that could be measured.

    Which those are is known only at the end, so all are expected to be. A portrait that is then
    missing, as after a failure or a restart, is made by measuring its image again.
    """
    portraits: dict[int, Portrait] = {}

    def keep(result: _Result) -> Row:
        index, row, portrait = result
        if portrait:
            portraits[index] = portrait
        return row

    def failed(numbered: tuple[int, Item], reason: str) -> _Result:
        return numbered[0], empty_row(settings, numbered[1][0]) | {"status": reason}, None

    masks = run.folder / "masks" if settings.masks else None
    expected = spread_evenly(range(len(items)), settings.pictured)
    first = partial(_measure, settings, masks, expected)
    rows = run.map(
        first, list(enumerate(items)), workers, description, name=name, to_row=keep, failed=failed
    )

    measured = [index for index, row in enumerate(rows) if row["sigma"] is not None]
    chosen = spread_evenly(measured, settings.pictured)
    if chosen[:1] != expected[:1]:  # the first portrait has the spikes
        portraits.pop(next(iter(chosen), -1), None)
    if missing := [(index, items[index]) for index in chosen if index not in portraits]:
        again = partial(_measure, settings, None, chosen)
        for result in map_items(again, missing, workers, "Figures"):
            keep(result)
    return rows, [portraits[index] for index in chosen if index in portraits]


def _measure(
    settings: ThresholdSettings, masks: Path | None, pictured: list[int], numbered: tuple[int, Item]
) -> _Result:
    index, item = numbered
    measured, row = measure_with_row(settings, masks, item, record=[index] == pictured[:1])
    if measured is None or index not in pictured:
        return index, row, None
    return index, row, portray(item[0], measured, f"image-{index + 1:04d}", settings.seed)
