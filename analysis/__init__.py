"""Arrays in, frozen results out: crossings, Lambert W, tail fits and boundary scores."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
