import cv2
import numpy as np
import pytest
import torch

from whymask_training.losses import alpha_loss, detail_loss
from whymask_training.muon import orthogonalised
from whymask_training.synthesis import choices, composites
from whymask_training.synthesis.fittings import with_fittings

SEEDS = range(12)


def disc(colour, centre=(48, 48), radius=22):
    """On black."""
    truth = cv2.circle(np.zeros((96, 96), np.uint8), centre, radius, 255, -1)
    return np.uint8(truth[..., None] / 255 * colour), truth


@pytest.mark.parametrize("seed", SEEDS)
def test_a_composites_alpha_says_where_the_object_shows(seed):
    back = np.full((160, 160, 3), (0, 0, 200), np.uint8)
    picture, alpha = composites.composite(*disc((200, 0, 0)), back, np.random.default_rng(seed))
    redness = picture[..., 0].astype(float) - picture[..., 1]
    assert np.corrcoef(redness.ravel(), alpha.ravel())[0, 1] > 0.9
    assert ((alpha > 25) & (alpha < 230)).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_fittings_only_add_to_the_object(seed):
    image, truth = disc((200, 0, 0))
    _, grown = with_fittings(image, truth, np.random.default_rng(seed))
    assert (grown >= truth).all()
    assert grown.sum() > truth.sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_prompts_agree_with_the_mask_that_they_ask_for(seed):
    rng, (image, own), (other, second) = (
        np.random.default_rng(seed),
        *map(disc, 200 * np.eye(3)[:2]),
    )
    picture, objects = choices.paste(
        image, [np.float32(own / 255)], other, np.float32(second / 255), rng
    )
    for channel, showing in enumerate(objects):
        assert (picture[showing == 1, channel] == 200).all()
    prompts, mask = choices.choose(objects, rng)
    assert all(mask[y, x] > 0.5 for x, y in prompts.keep)
    assert all(mask[y, x] < 0.5 for x, y in prompts.drop)
    x0, y0, x1, y1 = prompts.roi or (0, 0, 96, 96)
    assert (mask[max(0, y0) : y1, max(0, x0) : x1] > 0.5).sum() == (mask > 0.5).sum()


def test_crumbs_belong_to_the_nearest_object():
    alpha = sum(disc(0, *where)[1] for where in (((20, 20), 15), ((70, 70), 15), ((92, 92), 1)))
    first, second = choices.pieces(np.float32(alpha / 255))
    assert (first[20, 20], first[92, 92], second[92, 92]) == (1, 0, 1)


def test_the_detail_loss_weighs_a_wire_above_as_much_of_a_body():
    truth = torch.zeros(1, 1, 64, 64)
    truth[..., :32], truth[..., 10, 32:] = 1, 1
    no_wire, holed = 20 * truth - 10, 20 * truth - 10
    no_wire[..., 10, 40:56], holed[..., 30:34, 10:14] = -10, -10
    assert detail_loss(no_wire, truth) > 100 * detail_loss(holed, truth)


def test_the_alpha_loss_ignores_what_is_clipped():
    truth = torch.tensor([[[[0, 1], [0.7, 0.5]]]])
    assert alpha_loss(torch.tensor([[[[-3, 2], [0.7, 0.5]]]]), truth) == 0
    assert alpha_loss(torch.tensor([[[[2, 2], [0.7, 0.5]]]]), truth) > 0


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_evens_out_singular_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(orthogonalised(matrix * torch.linspace(1, 20, shape[1])))
    assert 0.6 < values.min() <= values.max() < 1.3
