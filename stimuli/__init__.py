"""What goes in: images, tables and data sets; gratings and noise; the retinal prefilter."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
