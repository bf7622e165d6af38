"""Keeping a transform's output, which each cloner, the quality scores and every later run ask for again."""

import torch
from torch import Tensor

from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.cache import fingerprint, remembered


class Remembered(Attack):
    """An attack that needs nothing but the clip, with its results cached."""

    def __init__(self, attack: Attack) -> None:
        self.name, self.attack, self.attack_print = attack.name, attack, fingerprint(attack)

    def __call__(self, speech: Tensor) -> Tensor:
        # An attack may draw random numbers. The copy keeps a slice from saving all that it was cut from.
        inputs = (speech, torch.get_rng_state())
        return remembered("attacked", self.attack_print, inputs, lambda: self.attack(speech).clone())
