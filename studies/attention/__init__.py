"""Experiments on the normalization model of attention, and fits of its gains to data."""
