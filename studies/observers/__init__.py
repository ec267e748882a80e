"""``ksigma observers``: the thresholds that people chose, against the theory's."""
