"""Experiments, each of which writes a run folder with a table, figures and a report."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
