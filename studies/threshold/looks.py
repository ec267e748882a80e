"""How the threshold report names and colours each circuit, alike in all its parts."""

from ksigma.runner.figures import BLUE, GREEN, ORANGE, PURPLE

COLOURS = {"rate": BLUE, "spiking": PURPLE, "feedforward": GREEN, "cortical": ORANGE}


def spelled(name: str) -> str:
    """A circuit's name as the manual writes it."""
    return "feed-forward" if name == "feedforward" else name
