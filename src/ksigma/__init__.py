"""Neural circuits for saliency thresholds and attention, beside the analytic theory."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submodules=["analysis", "circuits", "errors", "stimuli", "studies", "training"]
)
