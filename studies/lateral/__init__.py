"""The LC-CNN: train it, map it to a rate network, and test whether loops make tails heavy."""
