"""The main job: analytic and circuit thresholds of images."""
