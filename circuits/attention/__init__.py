"""The normalization model of attention (Reynolds & Heeger 2009, Neuron 61:168)."""
