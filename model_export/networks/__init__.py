"""The architectures.

Each maps normalised images (batch, 3, y, x) to a list of logit maps (batch, 1, y', x'): the
prediction, then any side outputs from fine to coarse. The pretrained part is `backbone.trunk`.
"""

from typing import Annotated

from pydantic import Field

from model_export.networks.deeplab import DeepLabSpec
from model_export.networks.poolnet import PoolNetSpec
from model_export.networks.senet import SENetSpec

NetworkSpec = Annotated[SENetSpec | PoolNetSpec | DeepLabSpec, Field(discriminator="kind")]
