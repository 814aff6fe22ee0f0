"""A phase's optimiser and its rates."""

import re
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from whymask_training.muon import Muon
from whymask_training.recipes import Phase

TRUNK = "backbone.trunk."
KINDS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, betas=(0.9, 0.99), fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9, fused=True),
    "muon": Muon,
}


def rate_share(phase: Phase, step: int) -> float:
    """Of the peak rate, at `step` of the phase."""
    done = step / phase.steps
    fall = done if phase.drop_at is None else done >= phase.drop_at
    return min(1.0, (step + 1) / phase.warmup_steps) * (1 - (1 - phase.final_rate_share) * fall)


def peak_rate(name: str, phase: Phase, blocks: int) -> float:
    """The rate of the parameter `name`, in a backbone of `blocks` transformer blocks, or none."""
    if not name.startswith(TRUNK):
        return phase.rate
    if not blocks or name.startswith(f"{TRUNK}norm."):
        return phase.backbone_rate
    # Embeddings lie below the first block and share its fate.
    block = int(match[1]) if (match := re.search(r"\.blocks\.(\d+)\.", name)) else 0
    if block < phase.frozen_blocks:
        return 0.0
    return phase.backbone_rate * phase.layer_decay ** (blocks - 1 - block)


def kind_of(name: str, phase: Phase) -> str:
    """Orthogonalising a backbone's large matrices would cost as much as their gradients."""
    return "adamw" if phase.optimiser == "muon" and name.startswith(TRUNK) else phase.optimiser


class Optimiser:
    """Freezes what the phase leaves alone, and steps the rest on the phase's schedule."""

    def __init__(self, network: nn.Module, phase: Phase) -> None:
        self.phase = phase
        self.parameters = dict(network.named_parameters())
        blocks = sum(name.endswith(".attn.qkv.weight") for name in self.parameters)
        groups: dict[tuple[str, float, float], list[nn.Parameter]] = {}
        for name, parameter in self.parameters.items():
            rate = peak_rate(name, phase, blocks)
            parameter.requires_grad_(rate > 0)
            if rate:
                decay = phase.weight_decay if parameter.ndim > 1 else 0.0
                groups.setdefault((kind_of(name, phase), rate, decay), []).append(parameter)
        self._groups = [
            KINDS[kind]([{"params": members, "peak": rate, "weight_decay": decay}])
            for (kind, rate, decay), members in groups.items()
        ]
        self._slots = {
            parameter: inner.state[parameter]
            for inner, members in zip(self._groups, groups.values(), strict=True)
            for parameter in members
        }

    def step(self, step: int) -> None:
        """Apply and clear the gradients; `step` counts from the phase's start."""
        if self.phase.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters.values(), self.phase.clip_norm)
        for inner in self._groups:
            (group,) = inner.param_groups
            group["lr"] = group["peak"] * rate_share(self.phase, step)
            inner.step()
            inner.zero_grad()
        if (count := step + 1 - self.phase.steps + self.phase.averaged_steps) > 0:
            self._average(count)

    @torch.no_grad()
    def _average(self, count: int) -> None:
        """Add the weights to the mean of `count`. After the last step, that replaces them."""
        for parameter, slots in self._slots.items():
            slots.setdefault("average", parameter.clone()).lerp_(parameter, 1 / count)
            if count == self.phase.averaged_steps:
                parameter.copy_(slots["average"])

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{slot}": value
            for name, parameter in self.parameters.items()
            for slot, value in self._slots.get(parameter, {}).items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for key, value in state.items():
            name, slot = key.split("/")
            parameter = self.parameters[name]
            # The fused step needs each slot in its parameter's memory layout.
            like = torch.empty_like(parameter) if value.ndim else parameter.new_empty(())
            self._slots[parameter][slot] = like.copy_(value)
