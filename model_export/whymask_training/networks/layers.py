"""What the architectures share."""

from pydantic import BaseModel, ConfigDict, PositiveFloat
from torch import Tensor, nn


class Spec(BaseModel):
    """The `[network]` table of a recipe."""

    model_config = ConfigDict(extra="forbid")

    backbone: str
    """A timm model."""
    width: PositiveFloat = 1.0
    """Scales the channels of every layer after the backbone."""

    def scaled(self, channels: int) -> int:
        return max(4, round(channels * self.width))


def conv(
    inputs: int, outputs: int, kernel: int, gain: float = 2.0, bias: bool = True, dilation: int = 1
) -> nn.Conv2d:
    """A same-size convolution that scales variance by `gain`: no decoder has norm layers."""
    padding = dilation * (kernel // 2)
    layer = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=bias)
    nn.init.normal_(layer.weight, std=(gain / (inputs * kernel**2)) ** 0.5)
    return layer


def upsample(features: Tensor, like: Tensor) -> Tensor:
    return nn.functional.interpolate(features, like.shape[2:], mode="bilinear")
