"""A served model as the PyTorch network that it was exported from."""

import torch

from model_export.exporting import load_weights
from model_export.recipes import Recipe
from whymask.cards import read_graph
from whymask.models import Model


def network_of(model: Model) -> torch.nn.Module:
    recipe = Recipe.model_validate(model.card.recipe)
    network: torch.nn.Module = recipe.network.build(recipe.size, pretrained=False).eval()
    load_weights(network, read_graph(model.folder, model.card))
    return network.requires_grad_(False)
