"""Attackers who train on other speakers' speech, before and after the very defence that they will meet."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from functools import partial

import pandas as pd
import torch
from torch import Tensor, nn

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.method.bands import BAND_COUNT
from vsmask_core.seeding import generator
from vsmask_core.shipped import shipped_path
from vsmask_core.speakers.compact import CompactEncoder
from vsmask_core.study.attacks import purifier, tuning
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence
from vsmask_core.study.defences.filtering import equalised

PURIFIER_STEPS, TUNING_STEPS = 800, 200
#: The surrogates are public, so the attacker trains with one too.
PURIFIER_ENCODER = "surrogate_resnet"
#: One speaker's recordings joined, raw and protected, (samples,) each.
Pair = tuple[Tensor, Tensor]


def folds(bench: Bench) -> tuple[list[str], list[str]]:
    """The victims in two halves, each trained on for the other. That needs no fit beyond the study's own.

    A lone victim is paired with another speaker of the corpus.
    """
    speakers = bench.speakers
    if len(speakers) == 1:
        return speakers, [speaker for speaker in bench.sexes if speaker not in speakers][:1]
    return speakers[: len(speakers) // 2], speakers[len(speakers) // 2 :]


def _pair(bench: Bench, speaker: str, defence: Defence) -> Pair:
    raw = torch.cat(bench.recordings(speaker))
    return raw, bench.protections.protect(speaker, defence, raw, bench.seed_for(speaker, "pair"))


def _weights_by_victim(
    bench: Bench,
    defence: Defence,
    victims: Sequence[str] | None,
    train: Callable[[list[Pair], int, torch.Generator], nn.Module],
    trainer_print: str | None,
    steps: int,
) -> dict[str, dict[str, Tensor]]:
    """For each fold that holds one of `victims`, the weights that `train` gets from the other fold."""
    if steps < 1:
        raise VSMaskError(f"An attacker cannot train for {steps} steps. Give 1 or more.")

    def seeded(pairs: list[Pair], seed: int) -> dict[str, Tensor]:
        return train(pairs, steps, generator(seed)).state_dict()

    weights: dict[str, dict[str, Tensor]] = {}
    first, second = folds(bench)
    for fold, others in ((first, second), (second, first)):
        if set(fold) & set(victims or bench.speakers):
            pairs, seed = [_pair(bench, speaker, defence) for speaker in others], bench.seed_for(*others)
            inputs = (pairs, steps, seed)
            trained = remembered("attackers", trainer_print, inputs, partial(seeded, pairs, seed))
            weights |= dict.fromkeys(fold, trained)
    return weights


def _untrained(speaker: str) -> VSMaskError:
    return VSMaskError(f"This attacker was not trained for speaker {speaker}. Name them among its victims.")


class Purifier(Attack):
    """A network trained to take out the gains of `defence`. `victims` limits the folds that get one."""

    name, label = "purifier", "Trained purifier"

    def __init__(
        self,
        bench: Bench,
        defence: Defence,
        steps: int = PURIFIER_STEPS,
        victims: Sequence[str] | None = None,
    ) -> None:
        encoder = CompactEncoder.load(shipped_path(PURIFIER_ENCODER))
        code = fingerprint(encoder, code=purifier.__name__)
        train = partial(purifier.train_purifier, encoder)
        self.weights = _weights_by_victim(bench, defence, victims, train, code, steps)
        self.network: purifier.PurifierNetwork | None = None

    def aimed_at(self, bench: Bench, clip: Clip, defence: Defence) -> Attack:
        if clip.speaker not in self.weights:
            raise _untrained(clip.speaker)
        aimed = copy(self)
        with torch.device("meta"):  # no weights are drawn, since all are replaced
            aimed.network = purifier.PurifierNetwork()
        aimed.network.load_state_dict(self.weights[clip.speaker], assign=True)
        return aimed

    def __call__(self, speech: Tensor) -> Tensor:
        if self.network is None:
            raise VSMaskError("The purifier has a network for each fold. Choose one with aimed_at first.")
        return self.network.purified(speech)


class SharedFilter(Defence):
    """One fixed equaliser for everybody: the positive control, which pairs of other speakers give away."""

    name, label = "shared_filter", "One equaliser for everybody"

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        gains_db = 10 * torch.linspace(0, 8 * torch.pi, BAND_COUNT).sin()
        return equalised(clip[None], gains_db[None])[0]


class AdversarialTraining:
    """`cloner` with its encoder fine-tuned against `defence`. It changes the cloner, so it is no `Attack`."""

    name = "adversarial_training"

    def __init__(
        self,
        bench: Bench,
        cloner: Cloner,
        defence: Defence,
        steps: int = TUNING_STEPS,
        victims: Sequence[str] | None = None,
    ) -> None:
        if cloner.encoder is None:
            raise VSMaskError(
                f"{cloner.name} has no speaker encoder to fine-tune. Choose adain_vc, autovc or sv2tts."
            )
        code, train = fingerprint(cloner.encoder, code=tuning.__name__), tuning.tune_encoder
        self.cloner = cloner
        self.weights = _weights_by_victim(
            bench, defence, victims, partial(train, cloner.encoder), code, steps
        )

    def tuned_for(self, speaker: str) -> Cloner:
        if speaker not in self.weights:
            raise _untrained(speaker)
        cloner = deepcopy(self.cloner)
        assert cloner.encoder is not None
        cloner.encoder.load_state_dict(self.weights[speaker])
        return cloner

    def trials(self, bench: Bench, defence: Defence) -> pd.DataFrame:
        """As `Bench.trials`, with each victim cloned by the encoder that never heard them."""
        return bench.for_each_speaker(self._trials, defence)

    def _trials(self, bench: Bench, defence: Defence) -> pd.DataFrame:
        (speaker,) = bench.speakers
        return bench.trials(self.tuned_for(speaker), defence).query("genuine").assign(attack=self.name)
