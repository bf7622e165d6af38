"""Fit the default to the first demo voice, for the panel's first comparison and the report's players.

    python -m data_scripts.fit_demo_voice

Run it after any change to the default's settings, its surrogates or its training.
"""

from vsmask_core.listening.panel.lab import Lab, vsmask_defence
from vsmask_core.listening.panel.prefitted import PATH
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.shipped import save_weights
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import VSMask
from vsmask_core.study.report.writing import SOUNDS, sound_path
from vsmask_core.study.running.course import as_mp3
from vsmask_core.training.check import JUDGE


def main() -> None:
    bench, defence = Bench(demo_voices(), load_encoder(JUDGE)), vsmask_defence("live")
    speaker = bench.speakers[0]
    recordings, seed = bench.recordings(speaker), bench.seed_for(speaker)
    profile = VSMask.fit(defence, recordings, seed)
    save_weights(PATH, profile, defence.inputs(recordings, seed))
    lab = Lab(bench, ["knn_vc"])
    versions = lab.compare(lab.choose()).versions
    for title in SOUNDS:
        sound_path(title).write_bytes(as_mp3(versions[title].numpy(), FIT_RATE_HZ))
    print(f"Fitted {speaker} in {profile.record['rounds']} round(s). {profile.record['verdict']['summary']}")


if __name__ == "__main__":
    main()
