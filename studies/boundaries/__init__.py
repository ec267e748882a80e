"""``ksigma boundaries``: contours scored against the boundaries that people drew."""
