"""Zero-padded convolution of small images as five matrix products.

On a ring of N = size + k//2 points, circular and zero-padded convolution agree, so

    W∗h = Fᵀ M F h,

where F is the discrete Fourier transform, written as a real matrix, and M holds one channels ×
channels matrix Ŵ(u, v)/N² for each frequency. For a 7×7 kernel and 16 channels on 32×32 pixels,
that is a third of the multiplications of the direct sum, and a twentieth for the gradient of W.
At such sizes a transform is faster as a matrix product than as an FFT.

Activity is laid out as [row, column, channel, image], where each product finds its operand
without a copy. Every product is a batch of small ones, which threads share well. Half of the
frequencies along a row are left out: they are the others' conjugates.
"""

import threading
from functools import lru_cache

import torch
from torch import Tensor

Shape = tuple[int, int]


def spectrum(kernel: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of Ŵ, [frequency, out, in], on the ring for `shape`."""
    outputs, inputs, size, _ = kernel.shape
    waves = _kernel_waves(shape, size, kernel.dtype, kernel.device)
    real, imaginary = (waves @ kernel.flatten(0, 1).flatten(1).T).view(2, -1, outputs, inputs)
    return real, imaginary


class Fourier:
    """F and Fᵀ for one image shape and kernel size.

    Intermediate results take turns in two buffers, because a matrix product that writes to
    memory outside the cache takes three times as long.
    """

    def __init__(self, shape: Shape, size: int, dtype: torch.dtype) -> None:
        down, across = (_phases(length, size, torch.arange(length)) for length in shape)
        frequency = torch.arange(len(across) // 2 + 1)
        copies = 2.0 - ((frequency == 0) | (2 * frequency == len(across))).double()
        weights = copies.repeat_interleave(len(down)) / (len(down) * len(across))
        real = torch.view_as_real(across[frequency])  # [frequency, column, part]
        conjugate = down.conj_physical()
        # [frequency, part out, row, part in]
        complex_ = torch.stack([torch.view_as_real(z) for z in (conjugate, 1j * conjugate)], 1)

        def batch(matrix: Tensor, count: int) -> Tensor:
            return matrix.to(dtype).contiguous().expand(count, -1, -1)

        self._shape = shape
        self._weights = weights.view(-1, 1, 1).to(dtype)
        self._across = batch(real.permute(2, 0, 1).flatten(0, 1), shape[0])
        self._down = batch(complex_.flatten(2).flatten(0, 1), len(frequency))
        self._down_back = batch(
            complex_.permute(3, 2, 0, 1).flatten(2).flatten(0, 1), len(frequency)
        )
        self._across_back = batch(real.permute(1, 0, 2).flatten(1), shape[0])
        self._buffers = [torch.empty(0, dtype=dtype) for _ in range(2)]

    def mixing(self, kernel: Tensor) -> Tensor:
        """M for `kernel` [out, in, k, k], with each complex matrix as four real blocks."""
        real, imaginary = (part * self._weights for part in spectrum(kernel, self._shape))
        return torch.cat([torch.cat([real, -imaginary], 2), torch.cat([imaginary, real], 2)], 1)

    def transform(self, h: Tensor) -> Tensor:
        """F h as [frequency, real and imaginary channels, image], valid until the next call."""
        x = self._product(0, self._across, h.flatten(2))
        x = self._product(1, self._down, x.view(2 * len(h), len(self._down), -1).transpose(0, 1))
        return x.view(len(self._weights), -1, h.shape[3])

    def add_back(self, total: Tensor, mixing: Tensor, transformed: Tensor, keep: float) -> Tensor:
        """Set `total` to keep·total + Fᵀ·mixing·transformed, which uses `transformed` up."""
        x = self._product(0, mixing, transformed)
        x = self._product(1, self._down_back, x.view(*self._down.shape[:2], -1))
        x = x.view(2 * len(self._down), len(total), -1).transpose(0, 1)
        total.view(*total.shape[:2], -1).baddbmm_(self._across_back, x, beta=keep)
        return total

    def _product(self, buffer: int, left: Tensor, right: Tensor) -> Tensor:
        out = self._buffers[buffer].resize_(*left.shape[:2], right.shape[2])
        return torch.bmm(left, right, out=out)


def fourier_for(kernel: Tensor, shape: Shape) -> Fourier:
    """The calling thread's transform for this kernel on images of this height and width."""
    return _fourier(shape, kernel.shape[-1], kernel.dtype, threading.get_ident())


@lru_cache(maxsize=4)
def _fourier(shape: Shape, size: int, dtype: torch.dtype, thread: int) -> Fourier:
    with torch.inference_mode(False):  # else the cache could hold what training cannot use
        return Fourier(shape, size, dtype)


@lru_cache(maxsize=16)
def _kernel_waves(shape: Shape, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        offsets = size // 2 - torch.arange(size)  # reversed, since torch's convolution correlates
        rows, columns = (_phases(length, size, offsets) for length in shape)
        waves = torch.einsum("ui,vj->vuij", rows, columns[: len(columns) // 2 + 1])
        return torch.stack([waves.real, waves.imag]).view(-1, size * size).to(device, dtype)


def _phases(length: int, size: int, positions: Tensor) -> Tensor:
    """exp(−2πi·frequency·position/N) as [frequency, position], on the ring for `length`."""
    ring = length + size // 2
    return torch.exp(torch.outer(torch.arange(ring), positions.double()) * (-2j * torch.pi / ring))
