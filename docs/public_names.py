"""An MkDocs hook: ``@ksigma.circuits`` on a line becomes an entry for each public name there."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/ksigma"


def on_page_markdown(markdown, **_):
    """The names are those of the package's stub, which loads them lazily at run time."""

    def entries(match):
        stub = (SOURCE / match[1] / "__init__.pyi").read_text()
        names = re.findall(r"from (\S+) import \(?\s*(\w+)", stub)
        return "\n\n".join(f"::: ksigma.{match[1]}{module}.{name}" for module, name in names)

    return re.sub(r"^@ksigma\.(\w+)$", entries, markdown, flags=re.MULTILINE)
