"""The attacker who holds the profile, and runs the engine backwards."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.engine import Engine
from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences.base import Defence
from vsmask_core.study.defences.vsmask import ProfileProtection


@torch.no_grad()
def unfiltered(protected: Tensor, profile: Profile, seed: int) -> Tensor:
    """The speech (samples,) at 16 kHz that `profile` and `seed` turn into `protected`, but for the limiter.

    A block's filter depends only on earlier speech. So with that recovered, the block is a triangular system
    of equations, and its solution tells the engine the next filter.
    """
    engine = Engine(profile, FIT_RATE_HZ)
    block_samples, past_samples = engine.framing.block_samples, engine.framing.past_samples
    # The injector is linear, so its answers to the past alone and to an impulse at each sample describe it.
    probes = F.pad(torch.eye(block_samples, device=engine.device), (past_samples, 0, 1, 0))
    state, recovered = engine.start(1, seed), []
    for block in F.pad(protected, (0, -len(protected) % block_samples)).split(block_samples):
        probes[0, :past_samples] = state.tail[0]
        answers = engine.injector(probes[:, None], state.responses)
        own = block.to(engine.device) - answers[0]
        speech = torch.linalg.solve_triangular(answers[1:].T, own[:, None], upper=False).T
        # Speech is within full scale. Holding a wrong guess there keeps it from growing without bound.
        recovered.append(speech.clamp(-1, 1))
        state = engine.step(recovered[-1], state)[2]
    return torch.cat(recovered, 1)[0, : len(protected)].cpu()


class Inversion(Attack):
    """Undoes a profile's filter. Speech that no profile protected has none to undo, and is left alone."""

    def __init__(self, seed_known: bool, profile: Profile | None = None, seed: int = 0) -> None:
        self.name = "inversion_with_seed" if seed_known else "inversion"
        self.label = "Stolen profile and seed" if seed_known else "Stolen profile"
        self.seed_known, self.profile, self.seed = seed_known, profile, seed

    def aimed_at(self, bench: Bench, clip: Clip, defence: Defence) -> Attack:
        if isinstance(protection := bench.protection(clip.speaker, defence), ProfileProtection):
            return self.knowing(protection.profile, bench.seed_for(clip.id))
        return self

    def knowing(self, profile: Profile, seed: int) -> Attack:
        """The attack on a clip that this profile and seed protected."""
        if self.seed_known:
            return Inversion(True, profile, seed)
        # The best guess at unknown jitter is none: a wrong seed would add a second dose.
        steady = deepcopy(profile)
        steady.settings = replace(profile.settings, jitter=0.0)
        return Inversion(False, steady)

    def __call__(self, speech: Tensor) -> Tensor:
        if (profile := self.profile) is None:
            return speech
        inputs = (speech, profile.settings, profile.state_dict(), self.seed)
        return remembered(
            "inversions", fingerprint(code=__name__), inputs, lambda: unfiltered(speech, profile, self.seed)
        )
