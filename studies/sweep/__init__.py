"""``ksigma sweep``: any command over a grid of settings and seeds."""
