"""Each page's ``python`` blocks run as one script, offline and with no ``__main__`` guard."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def having(language):
    return [pytest.param(p, id=str(p.relative_to(ROOT))) for p in PAGES if blocks(p, language)]


@pytest.mark.compiled
@pytest.mark.parametrize("page", having("python"))
def test_the_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", having("toml"))
def test_the_configs_parse(page):
    assert all(map(tomllib.loads, blocks(page, "toml")))


@pytest.mark.parametrize("page", having("sh"))
def test_the_commands_and_their_options_exist(page):
    from typer.main import get_command

    from ksigma.cli import app

    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (line.partition("#")[0].split() for line in lines if line.startswith("ksigma ")):
        command = get_command(app).commands[words[1]]
        command = command.commands[words[2]] if hasattr(command, "commands") else command
        known = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, words
