"""Zero-padded convolution of small images as matrix products.

On a ring of N = size + k//2 points, circular and zero-padded convolution agree, so

    W∗h = Fᵀ M F h,

where F is the discrete Fourier transform, written as a real matrix, and M holds one channels ×
channels matrix Ŵ(u, v)/N² for each frequency. For a 7×7 kernel and 16 channels on 32×32 pixels,
that is a quarter of the multiplications of the direct sum, and a twentieth for the gradient of W.
At such sizes a transform is faster as a matrix product than as an FFT.

Half of the frequencies along a row are left out: they are the others' conjugates. Down a column,
u and −u share their sums of cosines and of sines.
"""

from functools import lru_cache

import torch
from torch import Tensor

from ksigma.arrays import Floats
from ksigma.training import fourier_kernel

Shape = tuple[int, int]


def spectrum(kernel: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of Ŵ, [frequency, out, in], on the ring for `shape`."""
    outputs, inputs, size, _ = kernel.shape
    waves = _kernel_waves(shape, size, kernel.dtype, kernel.device)
    real, imaginary = (waves @ kernel.flatten(0, 1).flatten(1).T).view(2, -1, outputs, inputs)
    return real, imaginary


class Fourier:
    """F, Fᵀ and M for one image shape and kernel size, in float32.

    A plane is one channel's [row, column, image], which stays in the cache from Fᵀ to the next
    F. A spectrum is [frequency, real and then imaginary channels, image], with the frequencies
    in the order v, |u|, sign of u.
    """

    def __init__(self, shape: Shape, size: int) -> None:
        phases = [_phases(length, size, torch.arange(length)) for length in shape]
        down, across = (torch.view_as_real(each).mT.flatten(0, 1).float() for each in phases)
        self._waves = across.contiguous().numpy(), down.contiguous().numpy()
        self._back = across.T.contiguous().numpy(), down.T.contiguous().numpy()
        self._shape = shape
        rows, columns = (_shares(length + size // 2) for length in shape)
        self._weights = torch.outer(columns, rows.repeat_interleave(2) / 2).view(-1, 1, 1)
        # Once glibc has freed a block this large, it keeps each update's memory for the next
        # (mallopt(3), the dynamic threshold). Faulting it in anew takes as long as the update.
        torch.empty(31 * 2**20, dtype=torch.uint8)

    def mixing(self, kernel: Tensor) -> Tensor:
        """M for `kernel` [out, in, k, k], with each complex matrix as four real blocks."""
        real, imaginary = (part * self._weights for part in spectrum(kernel, self._shape))
        return torch.cat([torch.cat([real, -imaginary], 2), torch.cat([imaginary, real], 2)], 1)

    def empty(self, channels: int, images: int) -> Floats:
        """Room for a spectrum. Unlike NumPy's arrays, torch's start on a cache line."""
        return torch.empty(len(self._weights), 2 * channels, images, dtype=torch.float32).numpy()

    def transform(self, plane: Floats, spectrum: Floats, channel: int) -> None:
        """Set one channel of `spectrum` to F·plane."""
        fourier_kernel.transform(*self._waves, plane, spectrum, channel)

    def back(self, spectrum: Floats, channel: int) -> Floats:
        """One plane of Fᵀ·spectrum."""
        return fourier_kernel.transform_back(*self._back, spectrum, channel)


@lru_cache(maxsize=4)
def fourier_for(shape: Shape, size: int) -> Fourier:
    """The transform for kernels of this size on images of this height and width."""
    with torch.inference_mode(False):  # else the cache could hold what training cannot use
        return Fourier(shape, size)


@lru_cache(maxsize=16)
def _kernel_waves(shape: Shape, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        offsets = size // 2 - torch.arange(size)  # reversed, since torch's convolution correlates
        rows, columns = (_phases(length, size, offsets) for length in shape)
        waves = torch.einsum("usi,vj->vusij", torch.stack([rows, rows.conj()], 1), columns)
        return torch.stack([waves.real, waves.imag]).view(-1, size * size).to(device, dtype)


def _phases(length: int, size: int, positions: Tensor) -> Tensor:
    """exp(−2πi·frequency·position/N) as [frequency up to N/2, position]."""
    ring = length + size // 2
    angles = torch.outer(torch.arange(ring // 2 + 1), positions.double()) * (2 * torch.pi / ring)
    return torch.exp(-1j * angles)


def _shares(ring: int) -> Tensor:
    """The share of a ring's frequencies that each one up to N/2 stands for."""
    frequency = torch.arange(ring // 2 + 1)
    return (2 - ((frequency == 0) | (2 * frequency == ring)).float()) / ring
