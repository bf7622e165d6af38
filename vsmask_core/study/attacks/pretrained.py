"""The purifier that ships. It learnt from more than a hundred profiles of the background speakers."""

from torch import Tensor

from vsmask_core.seeding import generator, initialised
from vsmask_core.shipped import load_weights, shipped_path
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.purifier import OVERSHOOT, PurifierNetwork


class PretrainedPurifier(Attack):
    """Takes out `overshoot` times the gains that it guesses."""

    name, label = "purifier_pretrained", "Purifier trained on 114 profiles"

    def __init__(self, overshoot: float = OVERSHOOT) -> None:
        self.network, self.overshoot = initialised(PurifierNetwork, generator(0)).eval(), overshoot
        self.network.load_state_dict(load_weights(shipped_path("purifier"))[0])

    def __call__(self, speech: Tensor) -> Tensor:
        return self.network.purified(speech, self.overshoot)
