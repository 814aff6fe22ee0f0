"""BAPoolNet's hybrid loss, a term for thin parts, and the matting loss.

Every map has axes (batch, 1, y, x); truth lies in [0, 1].
"""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Term = Literal["bce", "ssim", "iou", "detail", "alpha"]

SSIM_RADIUS = 5
SSIM_SIGMA = 1.5
DETAIL_REACH = 1 / 32
"""Of the side: the surroundings from which a thin part stands out."""


def _gaussian_band(length: int, device: torch.device) -> Tensor:
    """The matrix that blurs one axis, with zeros past the border."""
    index = torch.arange(length, device=device)
    offset = index[:, None] - index
    taps = torch.arange(-SSIM_RADIUS, SSIM_RADIUS + 1, device=device)
    total = torch.exp(-(taps**2) / (2 * SSIM_SIGMA**2)).sum()
    return torch.exp(-(offset**2) / (2 * SSIM_SIGMA**2)) * (offset.abs() <= SSIM_RADIUS) / total


def ssim_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """One minus the mean structural similarity in 11x11 Gaussian windows."""
    x, y = logits.sigmoid(), truth
    # Two matrix products are several times faster on a CPU than a one-channel convolution.
    rows, columns = (_gaussian_band(length, x.device) for length in x.shape[2:])
    mean_x, mean_y, squares, product = rows @ torch.stack([x, y, x * x + y * y, x * y]) @ columns
    cross, power = mean_x * mean_y, mean_x.square() + mean_y.square()
    luminance = (2 * cross + 0.01**2) / (power + 0.01**2)
    structure = (2 * (product - cross) + 0.03**2) / (squares - power + 0.03**2)
    return torch.mean(1 - luminance * structure)


def iou_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """One minus each image's soft IoU. One added pixel keeps it defined for empty truth."""
    predicted = logits.sigmoid()
    both = (predicted * truth).sum((1, 2, 3))
    either = (predicted + truth).sum((1, 2, 3)) - both
    return (1 - (both + 1) / (either + 1)).mean()


def detail_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy on the pixels that differ from their surroundings: thin parts and gaps."""
    places = torch.arange(truth.shape[2], device=truth.device) / truth.shape[2]
    near = ((places[:, None] - places).abs() <= DETAIL_REACH).float()
    near = near / near.sum(1, keepdim=True)
    weights = (truth - near @ truth @ near.T).square()
    losses = functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
    return losses / (2 * weights.sum() + 1)


def alpha_loss(alpha: Tensor, truth: Tensor) -> Tensor:
    """The absolute and squared errors of unclipped `alpha`, and that of its gradient."""
    clipped_away = ((alpha > 1) & (truth == 1)) | ((alpha < 0) & (truth == 0))
    error = torch.where(clipped_away, 0, alpha - truth)
    edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
    return 10 * (error.abs().mean() + error.square().mean() / 2 + edges / 2)


TERMS: dict[Term, Callable[[Tensor, Tensor], Tensor]] = {
    "bce": functional.binary_cross_entropy_with_logits,
    "ssim": ssim_loss,
    "iou": iou_loss,
    "detail": detail_loss,
    "alpha": alpha_loss,
}


def supervise(
    outputs: Sequence[Tensor], truth: Tensor, terms: Sequence[Term], weights: Sequence[float]
) -> Tensor:
    """The weighted sum of `terms` over the outputs, each against the truth at its own size.

    The last of `weights` serves for all further outputs.
    """
    total = truth.new_zeros(())
    for index, logits in enumerate(outputs):
        weight = weights[min(index, len(weights) - 1)]
        wanted, size = truth, logits.shape[2:]
        if size != truth.shape[2:]:
            wanted = functional.interpolate(truth, size, mode="bilinear", antialias=True)
        total = total + weight * sum(TERMS[term](logits.float(), wanted) for term in terms)
    return total
