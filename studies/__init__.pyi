from .runs import Run as Run
from .runs import open_run as open_run
from .tail import TailSettings as TailSettings
from .tail import run_tail as run_tail
from .threshold.run import run_threshold as run_threshold
from .threshold.settings import ThresholdSettings as ThresholdSettings
