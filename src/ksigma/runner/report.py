"""The self-contained HTML report: a summary, sections of text, tables and figures, the settings."""

import base64
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from ksigma.runner.figures import Picture
from ksigma.runner.rows import columns_of

T = TypeVar("T")

MAX_TABLE_ROWS = 200
TEMPLATES = Path(__file__).parent / "templates"


@dataclass(frozen=True)
class Link:
    """Text that leads somewhere: a table's entry, or one of a section's `links`.

    Attributes
    ----------
    text
        What the reader sees.
    to
        ``"#name"`` for the section with that `anchor`, or a file's path within the run folder.
    """

    text: str
    to: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Badge:
    """A verdict that is told apart at a glance, by its colour and by a sign.

    Attributes
    ----------
    text
        The verdict in words.
    tone
        ``"yes"`` is green with a tick, ``"no"`` red with a cross, ``"unsure"`` amber with a
        question mark, and ``"none"`` grey with a dash.
    to
        Where it leads, as for a `Link`; by default nowhere.
    """

    text: str
    tone: Literal["yes", "no", "unsure", "none"]
    to: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Section:
    """A heading, then whichever of these are given. All but `html` is escaped.

    Attributes
    ----------
    title
        The heading.
    text
        Paragraphs, parted by blank lines. Text between backticks is set as code.
    rows
        A table, of which the first `MAX_TABLE_ROWS` rows are shown. An entry may be a `Link` or
        a `Badge`.
    pictures
        Figures, each of which links to its vector file and its data.
    html
        Markup that is placed last, as it is.
    label
        Stands for a long title in the list of contents.
    terms
        What the columns and symbols mean. They are listed under the table, or else the figures.
    anchor
        A name by which a `Link` or a `Badge` leads here.
    badge
        A verdict, shown beside the heading.
    links
        Shown on a line of their own after the text.
    """

    title: str
    text: str = ""
    rows: Sequence[Mapping[str, Any]] = ()
    pictures: Sequence[Picture] = ()
    html: Markup = field(default_factory=Markup)
    label: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)
    anchor: str = ""
    badge: Badge | None = None
    links: Sequence[Link] = ()


def render_template(template: Path, /, **context: Any) -> Markup:
    """Fill in a Jinja file, escaping every value. It may include its neighbours and the frame's."""
    return Markup(_environment(template.parent).get_template(template.name).render(context))


def render_report(
    title: str,
    opening: str,
    manifest: Mapping[str, Any],
    settings: Mapping[str, Any],
    sections: Sequence[Section],
) -> str:
    """The whole page."""
    return render_template(
        TEMPLATES / "report.html",
        title=title,
        opening=opening,
        manifest=manifest,
        summary=list(flatten(manifest["summary"])),
        settings=list(flatten(settings)),
        sections=sections,
    )


def spread_evenly(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` of the items as examples, from the first to the last."""
    count = min(most, len(items))
    return [items[round(n * (len(items) - 1) / max(count - 1, 1))] for n in range(count)]


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested mappings, under dotted names."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def display(value: object) -> str:
    """A value for people to read: four digits, a dash where there is none, no private paths."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return str(value)
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real):
        return f"{value:.0f}" if 9999.5 <= abs(float(value)) < 1e7 else f"{value:z.4g}"
    if isinstance(value, Path):
        return value.name
    if isinstance(value, Mapping):
        return "(" + ", ".join(f"{name} = {display(item)}" for name, item in value.items()) + ")"
    if isinstance(value, list | tuple):
        more = f" and {len(value) - 12} more" if len(value) > 12 else ""
        return ", ".join(map(display, value[:12])) + more or "–"
    return str(value)


def _typeset(value: object) -> str:
    """`display` for a page, where a number has the same minus sign as the text around it."""
    return display(value).replace("-", "−") if isinstance(value, Real) else display(value)


def _column_styles(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Each column's CSS classes: numbers stand at the right, and only long text wraps."""
    styles = {}
    for name in columns_of(rows):
        words = [str(row[name]) for row in rows if isinstance(row.get(name), str | Link | Badge)]
        styles[name] = "" if not words else "text wrap" if max(map(len, words)) > 30 else "text"
    return styles


def _prose(text: str) -> Markup:
    """Escaped text, with what stands between backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _address(to: str) -> str:
    """A place in the page or the run folder. Quoting keeps a file's name from being a scheme."""
    return "#" + quote(to[1:]) if to.startswith("#") else quote(to.lstrip("/"))


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        display=_typeset,
        column_styles=_column_styles,
        prose=_prose,
        address=_address,
        base64=lambda data: base64.b64encode(data).decode(),
    )
    environment.tests.update(
        link=lambda value: isinstance(value, Link), badge=lambda value: isinstance(value, Badge)
    )
    environment.globals["max_rows"] = MAX_TABLE_ROWS
    return environment
