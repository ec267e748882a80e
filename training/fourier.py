"""Zero-padded convolution of small images as five matrix products.

On a ring of N = size + k//2 points, circular and zero-padded convolution agree, so

    W∗h = Fᵀ M F h,

where F is the discrete Fourier transform, written as a real matrix, and M holds one channels ×
channels matrix Ŵ(u, v)/N² for each frequency. For a 7×7 kernel and 16 channels on 32×32 pixels,
that is a third of the multiplications of the direct sum, and a twentieth for the gradient of W.
At such sizes a transform is faster as a matrix product than as an FFT.

Activity is laid out as [row, column, channel, image], where each product finds its operand
without a copy. Half of the row frequencies are left out: they are the others' conjugates.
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
        rows, columns = (_phases(length, size, torch.arange(length)) for length in shape)
        frequency = torch.arange(len(rows) // 2 + 1)
        copies = 2.0 - ((frequency == 0) | (2 * frequency == len(rows))).double()
        weights = copies.repeat_interleave(len(columns)) / (len(rows) * len(columns))
        half = rows[frequency]
        blocks = torch.cat([columns.real, -columns.imag, columns.imag, columns.real], 1)
        self._shape = shape
        self._weights = weights.view(-1, 1, 1).to(dtype)
        self._rows = torch.stack([half.real, half.imag], 1).flatten(0, 1).to(dtype)
        self._columns = blocks.view(2 * len(columns), -1).to(dtype).expand(len(half), -1, -1)
        self._buffers = [torch.empty(0, dtype=dtype) for _ in range(2)]

    def mixing(self, kernel: Tensor) -> Tensor:
        """M for `kernel` [out, in, k, k], with each complex matrix as four real blocks."""
        real, imaginary = (part * self._weights for part in spectrum(kernel, self._shape))
        return torch.cat([torch.cat([real, -imaginary], 2), torch.cat([imaginary, real], 2)], 1)

    def transform(self, h: Tensor) -> Tensor:
        """F h as [frequency, real and imaginary channels, image], valid until the next call."""
        x = self._product(0, self._rows[None], h.reshape(1, len(h), -1))
        x = self._product(1, self._columns, x.view(len(self._columns), 2 * h.shape[1], -1))
        return x.view(len(self._weights), -1, h.shape[3])

    def add_back(self, total: Tensor, mixing: Tensor, transformed: Tensor, keep: float) -> Tensor:
        """Set `total` to keep·total + Fᵀ·mixing·transformed, which uses `transformed` up."""
        x = self._product(0, mixing, transformed)
        x = self._product(1, self._columns.mT, x.view(*self._columns.shape[:2], -1))
        total.view(len(total), -1).addmm_(self._rows.T, x.view(len(self._rows), -1), beta=keep)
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
        waves = torch.einsum("ui,vj->uvij", rows[: len(rows) // 2 + 1], columns)
        return torch.stack([waves.real, waves.imag]).view(-1, size * size).to(device, dtype)


def _phases(length: int, size: int, positions: Tensor) -> Tensor:
    """exp(−2πi·frequency·position/N) as [frequency, position], on the ring for `length`."""
    ring = length + size // 2
    return torch.exp(torch.outer(torch.arange(ring), positions.double()) * (-2j * torch.pi / ring))
