"""Fit the default protection to the first demo voice, for the listening panel's first comparison.

    python -m data_scripts.fit_demo_voice

Run it after any change to the default's settings, its surrogates or its training.
"""

from vsmask_core.listening.panel.lab import vsmask_defence
from vsmask_core.listening.panel.prefitted import PATH
from vsmask_core.shipped import save_weights
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import VSMask
from vsmask_core.training.check import JUDGE


def main() -> None:
    bench, defence = Bench(demo_voices(), load_encoder(JUDGE)), vsmask_defence("live")
    speaker = bench.speakers[0]
    recordings, seed = bench.recordings(speaker), bench.seed_for(speaker)
    save_weights(PATH, VSMask.fit(defence, recordings, seed), defence.inputs(recordings, seed))
    print(f"Fitted {speaker}, and wrote {PATH}")


if __name__ == "__main__":
    main()
