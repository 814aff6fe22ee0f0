"""A small U-Net that corrects a coarse mask to true alpha.

It works on blocks of 2x2 pixels, whose four values are channels. Maps have axes
(batch, channel, row, column), at a half of the photo's resolution unless their name says less.
"""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from whymask.masks.guides import CELL, SURE, SUREST
from whymask_training.networks.layers import conv

COLOUR_NOISE = 0.06
"""Object and background colours nearer than this say little about a pixel."""
CHROMA_WEIGHT = 4.0
"""Beside brightness, which shading varies within one object."""
GUIDE_WEIGHT = 0.003
"""Of a guide's colour, beside that of a pure cell nearby."""


class MattingSpec(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Literal["matting"] = "matting"
    widths: list[PositiveInt] = Field(min_length=4, max_length=4)
    """At a half, a quarter, an eighth and a sixteenth of the photo's resolution."""

    def build(self, size: int, pretrained: bool) -> "MattingNet":
        return MattingNet(self.widths)


def _enlarged(maps: Tensor, factor: int) -> Tensor:
    return nn.functional.interpolate(maps, scale_factor=factor, mode="bilinear")


def _linear(maps: Tensor, weights: Tensor, stride: int = 1, groups: int = 1) -> Tensor:
    """A fixed convolution, which the runtime does several times faster than a pool or a sum."""
    with torch.autocast(maps.device.type, enabled=False):
        padding = (weights.shape[2] - stride) // 2
        return nn.functional.conv2d(maps, weights.to(maps), None, stride, padding, 1, groups)


def _halved(maps: Tensor) -> Tensor:
    means = torch.eye(maps.shape[1])[..., None, None].expand(-1, -1, 2, 2) / 4
    return _linear(maps, means, 2)


def _blocks(maps: Tensor) -> Tensor:
    """From the photo's resolution: four channels for each of `maps`."""
    return _linear(maps, torch.eye(4 * maps.shape[1]).view(-1, maps.shape[1], 2, 2), 2)


def _parts(maps: Tensor, count: int) -> list[Tensor]:
    """Equal runs of channels. `chunk` would export to sequences, which stay on the CPU."""
    each = maps.shape[1] // count
    return [maps[:, each * part : each * (part + 1)] for part in range(count)]


def _blurred(maps: Tensor) -> Tensor:
    taps, channels = torch.tensor([0.02, 0.2, 0.56, 0.2, 0.02]), maps.shape[1]
    return _linear(maps, torch.outer(taps, taps).expand(channels, 1, -1, -1), groups=channels)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """Over red, green and blue, which each take a third of the channels."""
    red, green, blue = map(torch.mul, _parts(first, 3), _parts(second, 3))
    return red + green + blue


def _line(inside: Tensor, outside: Tensor, chroma_weight: float) -> Tensor:
    """A slope and an offset, which take the background's colour to -1 and the object's to 1."""
    apart = inside - outside
    stretch = chroma_weight * torch.eye(3) - (chroma_weight - 1) / 3
    telling = _linear(apart, stretch[..., None, None])
    slope = 2 * telling / (_dot(apart, telling) + COLOUR_NOISE**2)
    return torch.cat([slope, -_dot(slope, inside + outside) / 2], 1)


def _side(line: Tensor, blocks: Tensor) -> Tensor:
    """Where each pixel's colour lies on the `_line`."""
    return (_dot(line[:, :3], blocks) + line[:, 3:]).clamp(-2, 2)


def _halving(inputs: int, outputs: int) -> nn.Conv2d:
    layer = conv(inputs, outputs, 3, gain=1.0)
    layer.stride = 2, 2
    return layer


class Residual(nn.Module):
    """No ReLU lies on the straight path, so a level cannot die and cut off those below it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = conv(width, width, 3, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        return features.add(self.mix(features.relu()))


class NearColours(nn.Module):
    """The object's and the background's colours, from the nearest cells that the network trusts.

    Convolutions are slow to learn a weighted mean, and the guides' colours come from far away.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.purity = conv(width, 2, 1, gain=0.01)

    def forward(
        self, features: Tensor, logits: Tensor, colours: Tensor, guides: Tensor
    ) -> tuple[Tensor, ...]:
        pure = (torch.cat([logits, -logits], 1) + 4 * self.purity(features) - 2).sigmoid()
        weighted = [part for side in _parts(pure, 2) for part in (side * colours, side)]
        sums = _parts(_blurred(torch.cat(weighted, 1)), 2)
        return tuple(
            (near[:, :3] + GUIDE_WEIGHT * far) / (near[:, 3:] + GUIDE_WEIGHT)
            for near, far in zip(sums, _parts(guides, 2), strict=True)
        )


class MattingNet(nn.Module):
    """Takes `Guided.inputs`. Its alpha is not yet clipped, so that it can reach 0 and 1 exactly."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.stem = conv(16, widths[0], 3)
        self.distances = conv(8, widths[1], 1, gain=1.0)
        self.colours = conv(7, widths[2], 1)
        self.downs = nn.ModuleList(_halving(*pair) for pair in pairwise(widths))
        self.encoders = nn.ModuleList(
            nn.Sequential(*(Residual(width) for _ in range(depth)))
            for width, depth in zip(widths[1:], (1, 2, 3), strict=True)
        )
        self.ups = nn.ModuleList(conv(wide, narrow, 1, 0.5) for narrow, wide in pairwise(widths))
        self.decoders = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.near_colours = NearColours(widths[1])
        self.near_side = conv(4, widths[0], 1, gain=1.0)
        self.head = conv(widths[0], 16, 3, gain=0.001)

    def _decode(self, level: int, skip: Tensor, coarser: Tensor) -> Tensor:
        features: Tensor = self.decoders[level](skip + _enlarged(self.ups[level](coarser), 2))
        return features

    def forward(self, image: Tensor, logits: Tensor, guides: Tensor) -> list[Tensor]:
        blocks, block_logits = _blocks(image), _blocks(logits)
        half, half_logits, coarse = _halved(image), _halved(logits), block_logits.sigmoid()
        quarter, quarter_logits = _halved(half), _halved(half_logits)
        far = _line(guides[:, :3], guides[:, 3:6], 1)
        far, zone = _enlarged(far, CELL // 2), _enlarged(guides[:, 6:], CELL // 2)
        side, quarter_guides = _side(far, blocks), _enlarged(guides[:, :6], CELL // 4)
        # Each pixel's brightness beside its block's, and the block's colour beside its neighbours'.
        grain = _linear(blocks, (8 / 3 * (torch.eye(4) - 1 / 4)).repeat(1, 3)[..., None, None])
        detail = 8 * (half - _enlarged(quarter, 2))
        cues = [grain, detail, side, 2 * coarse - 1, half_logits * (2 / SUREST)]
        first = self.stem(torch.cat(cues, 1)).relu()

        gaps = [4 * (quarter - colours) for colours in _parts(quarter_guides, 2)]
        distances = torch.cat([*gaps, *((_dot(gap, gap) + 0.01).sqrt() for gap in gaps)], 1)
        second = self.encoders[0](self.downs[0](first) + self.distances(distances))
        third = self.encoders[1](self.downs[1](second) + self.colours(2 * guides - 1))
        third = self._decode(2, third, self.encoders[2](self.downs[2](third)))
        second = self._decode(1, second, third)
        inside, outside = self.near_colours(second, quarter_logits, quarter, quarter_guides)
        near_side = _side(_enlarged(_line(inside, outside, CHROMA_WEIGHT), 2), blocks)
        first = self._decode(0, first + self.near_side(near_side), second)

        # Alpha is linear in the colours nearby, so gains on them draw strands finer than a block.
        shifts, *gains = _parts(self.head(first).float(), 4)
        drawn = coarse + shifts + gains[0] * grain + gains[1] * side + gains[2] * near_side
        solid = (0.5 + block_logits / (2 * SURE)).clamp(0, 1)
        return [nn.functional.pixel_shuffle(solid + zone * (drawn - solid), 2)]
