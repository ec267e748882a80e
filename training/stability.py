"""The bound that makes a lateral network settle.

If λmax((W + Wᵀ)/2) < 1, then τr′ = −r + relu(a + Wr) has one fixed point for each input a, and
reaches it from any start. A zero-padded convolution is a principal submatrix of the circular
one, so its λmax is at most the largest eigenvalue of (Ŵ + Ŵᴴ)/2 over the ring's frequencies.
"""

import torch
from torch import Tensor

from ksigma.training.fourier import spectrum

_STRIDE = 13  # one frequency in this many is looked at first


def largest_eigenvalue(kernel: Tensor, shape: tuple[int, int]) -> Tensor:
    """An upper bound on λmax((W + Wᵀ)/2) for images of this shape, with its gradient."""
    symmetric = (kernel + kernel.transpose(0, 1).flip(2, 3)) / 2
    hermitian = torch.complex(*spectrum(symmetric, shape))
    # Only the worst frequency has a gradient, and only a gradient needs eigenvectors.
    worst = _worst_frequency(hermitian.detach().cpu())
    largest: Tensor = torch.linalg.eigvalsh(hermitian[worst])[-1]
    return largest


def _worst_frequency(hermitian: Tensor) -> int:
    """Cholesky's method fails on λI − H if H has an eigenvalue above λ, and is the cheaper test."""
    sampled = torch.linalg.eigvalsh(hermitian[::_STRIDE])[:, -1]
    shifted = sampled.max() * torch.eye(hermitian.shape[1], dtype=sampled.dtype) - hermitian
    contends = torch.linalg.cholesky_ex(shifted).info > 0
    contends[_STRIDE * sampled.argmax()] = True
    largest = torch.linalg.eigvalsh(hermitian[contends])[:, -1]
    return int(contends.nonzero()[largest.argmax()])


def within_bound(kernel: Tensor, shape: tuple[int, int], bound: float) -> Tensor:
    """`kernel`, scaled down if need be so that `largest_eigenvalue` is at most `bound`."""
    return kernel * (bound / largest_eigenvalue(kernel, shape).clamp(min=bound))
