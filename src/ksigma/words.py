"""Numbers and lists as every verdict and report writes them."""

from collections.abc import Iterable


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, such as "1 image" or "2,000 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float | None, style: str = ".2f") -> str:
    """A number with a true minus sign, or a dash where there is none."""
    if value is None:
        return "–"
    text = format(value, f"+z{style[1:]}" if style.startswith("+") else f"z{style}")
    return text.replace("-", "−").replace("inf", "∞")


def bracketed(estimate: float, low: float | None, high: float | None, style: str = ".2f") -> str:
    """An estimate, with its interval in brackets if it has one."""
    if low is None or high is None:
        return number(estimate, style)
    return "{} [{}, {}]".format(*(number(x, style) for x in (estimate, low, high)))


def sentence(text: str) -> str:
    """A note as a sentence, with its capital and its full stop."""
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?", "!")))


def listed(items: Iterable[str], joint: str = "and") -> str:
    """The items as "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} {joint} {last}" if first else last
