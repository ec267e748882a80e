"""The two operations of an LC-CNN, with their gradients: a convolution, and the lateral loop.

    z = relu(a + W∗h),    h ← (1 − α)·h + α·z.

Backwards, with g the gradient of the new h, and e = α·g where z > 0 and zero elsewhere:

    ∂a += e,    ∂M += (F e)(F h)ᵀ,    g ← (1 − α)·g + Fᵀ Mᵀ F e,

in the notation of `ksigma.training.fourier`. Written out so, the loop works in place. Large
images, and all on a GPU, go through torch's own convolution and autograd.
"""

from typing import Any

import torch
from torch import Tensor

from ksigma.training.fourier import Fourier, fourier_for

MAX_FOURIER_SIDE = 96
"""A transform costs more per pixel as images grow; past this the direct sum is as fast."""

_MAX_MIXING = 2**25  # values in M, of which training holds several copies


def convolve(images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """kernel∗images + bias, zero-padded to the same size; the indices are torch's usual ones."""
    if not _by_fourier(images, kernel):
        return torch.conv2d(images, kernel, bias, padding=kernel.shape[-1] // 2)
    fourier = fourier_for(kernel, (images.shape[2], images.shape[3]))
    return _apply(_Convolution, _laid_out(images), fourier.mixing(kernel), bias, fourier)


def run_loops(
    h: Tensor, drive: Tensor, kernel: Tensor, step: float, loops: int, lead_in: int = 0
) -> Tensor:
    """`h` after `lead_in` loops that gradients do not pass, and then `loops` that they do."""
    if not torch.is_grad_enabled():
        lead_in, loops = lead_in + loops, 0
    if _by_fourier(h, kernel):
        fourier = fourier_for(kernel, (h.shape[2], h.shape[3]))
        start = _laid_out(h.detach() if lead_in else h)
        mixing = fourier.mixing(kernel)
        return _apply(_Loops, start, _laid_out(drive), mixing, fourier, step, loops, lead_in)
    for loop in range(lead_in + loops):
        with torch.set_grad_enabled(loop >= lead_in):
            lateral = torch.conv2d(h, kernel, padding=kernel.shape[-1] // 2)
            h = torch.lerp(h, (drive + lateral).relu(), step)
    return h


def _by_fourier(h: Tensor, kernel: Tensor) -> bool:
    (height, width), (outputs, inputs, size, _) = h.shape[2:], kernel.shape
    mixing = 2 * (height + size // 2) * (width + size // 2) * outputs * inputs
    small = max(height, width) <= MAX_FOURIER_SIDE and mixing <= _MAX_MIXING
    return small and h.device.type == "cpu"


def _laid_out(h: Tensor) -> Tensor:
    return h.permute(2, 3, 1, 0).contiguous()


def _apply(function: Any, *arguments: Any) -> Tensor:
    """The result under torch's usual indices. It stays laid out as it was in memory."""
    result: Tensor = function.apply(*arguments)
    return result.permute(3, 2, 0, 1)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, h: Tensor, mixing: Tensor, bias: Tensor, fourier: Fourier) -> Tensor:
        transformed = fourier.transform(h)
        context.fourier = fourier
        context.save_for_backward(mixing, transformed.clone())
        total = bias[:, None].repeat(*h.shape[:2], 1, h.shape[3])
        return fourier.add_back(total, mixing, transformed, keep=1)

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        mixing, saved = context.saved_tensors
        transformed = context.fourier.transform(g)
        for_mixing, for_h = transformed @ saved.mT, None
        if context.needs_input_grad[0]:
            for_h = g.new_empty(*g.shape[:2], saved.shape[1] // 2, g.shape[3])
            context.fourier.add_back(for_h, mixing.mT, transformed, keep=0)
        return for_h, for_mixing, g.sum((0, 1)).sum(1), None


class _Loops(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        start: Tensor,
        drive: Tensor,
        mixing: Tensor,
        fourier: Fourier,
        step: float,
        loops: int,
        lead_in: int,
    ) -> Tensor:
        h, z, saved = start.clone(), torch.empty_like(start), []
        for loop in range(lead_in + loops):
            transformed = fourier.transform(h)
            if loop >= lead_in:
                saved.append(transformed.clone())
            fourier.add_back(z.copy_(drive), mixing, transformed, keep=1).relu_()
            h.lerp_(z, step)
            if loop >= lead_in:
                saved.append(z.bool().view(torch.uint8))
        context.fourier, context.step = fourier, step
        context.save_for_backward(mixing, *saved)
        return h

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        mixing, *saved = context.saved_tensors
        fourier, step = context.fourier, context.step
        g = gradient.clone(memory_format=torch.contiguous_format)
        e, for_drive, for_mixing = torch.empty_like(g), torch.zeros_like(g), 0 * mixing
        adjoint = step * mixing.mT  # α is left out of e, and put in here and in the two sums
        while saved:
            active, before = saved.pop(), saved.pop()
            for_drive.add_(e.copy_(active).mul_(g), alpha=step)
            transformed = fourier.transform(e)
            for_mixing.baddbmm_(transformed, before.mT, alpha=step)
            if saved or context.needs_input_grad[0]:
                fourier.add_back(g, adjoint, transformed, keep=1 - step)
        return g if context.needs_input_grad[0] else None, for_drive, for_mixing, *4 * [None]
