"""The secret voice that a default fit aims at: a blend of stored voices, so that it is nobody's."""

from collections.abc import Mapping
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.shipped import load_weights, shipped_path

FILE = "target_voices"
BLENDED = 3


@cache
def stored_voices() -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """Each surrogate's embeddings, (voices, speeds, dimensions); the speeds; and which voices are women's."""
    voices, facts = load_weights(shipped_path(FILE))
    female = torch.tensor([sex == "F" for sex in facts["sexes"]])
    return {name: each.float() for name, each in voices.items()}, torch.tensor(facts["speeds"]), female


def _at_speed(speed: float) -> dict[str, Tensor]:
    voices, speeds, _ = stored_voices()
    return {name: each[:, (speeds - speed).abs().argmin()] for name, each in voices.items()}


def draw_blend(own: Mapping[str, Tensor], random: torch.Generator) -> Tensor:
    """The indices of a few stored voices, of the sex that the speaker sounds less like.

    `own` is the speaker's embedding by encoder. A far voice hides more than a near one. Only the sex depends
    on the speaker, since a target chosen for being unlike them would tell an attacker what they sound like.
    """
    female = stored_voices()[2]
    likeness = torch.zeros(len(female))
    for name, voices in _at_speed(1.0).items():
        if name in own:
            likeness += voices @ own[name].cpu()
    others = (female != (likeness[female].mean() > likeness[~female].mean())).nonzero()[:, 0]
    return others[torch.randperm(len(others), generator=random)[:BLENDED]]


def target_voice(blend: Tensor, encoder: str, own: Tensor, speed: float) -> Tensor:
    """The blend as `encoder` hears it at `speed`, of unit length and at a right angle to `own`.

    An encoder that has no stored voices gets zeros, and so no target.
    """
    if (voices := _at_speed(speed).get(encoder)) is None:
        return torch.zeros_like(own)
    voice = (voices[blend].mean(0) - voices.mean(0)).to(own.device)
    return F.normalize(voice - (voice @ own) * own, dim=0)
