"""Measure speed through each interface, and print it as Markdown. Run it on an idle machine.

python -m data_scripts.benchmark              everything
python -m data_scripts.benchmark --speed-up   only the comparison with an earlier version
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import soundfile
import torch
from torchaudio.functional import resample

import vsmask_core as vsmask
from vsmask_core.cloners.registry import CLONERS, load_cloner
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import PRESETS, preset
from vsmask_core.study.cache import empty_cache
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences.baselines import PERIOD_S, OfflinePgd, OnlinePgd
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.measures.timing import block_times_ms, seconds

RATES_HZ = (16_000, 48_000)
PGD_STEPS = 1_500
CHECKOUT = Path(__file__).parents[1]
PROBE = Path(__file__).with_name("speed_probe.py")
FIRST_RELEASE = "384b64b"
FILES_PER_HOUR = 500
ENGINE_ROUNDS = 3


def speech(rate_hz: int, duration_s: float) -> np.ndarray:
    """A demo voice's test clips, repeated to (samples,)."""
    clips = torch.cat([clip.load() for clip in demo_voices().select("test", "george")])
    return np.resize(resample(clips, 16_000, rate_hz).numpy(), round(duration_s * rate_hz))


def python(*arguments: object, piped: Path | None = None, tree: Path = CHECKOUT) -> tuple[float, float]:
    """The seconds that a new interpreter takes on the code in `tree`, and its peak memory in MB."""
    start_s = time.perf_counter()
    with (piped or Path(os.devnull)).open("rb") as stdin:
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            cwd=tree,
        )
        peak = 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{process.args} failed.")
    return time.perf_counter() - start_s, peak / 1e6


command = partial(python, "-m", "vsmask_core.cli")


def write_speech(path: Path, rate_hz: int, minutes: float) -> Path:
    with soundfile.SoundFile(path, "w", rate_hz, 1, "PCM_16") as file:
        piece = speech(rate_hz, 60 * min(minutes, 1))
        for _ in range(math.ceil(minutes)):
            file.write(piece)
    return path


def times(ratio: float) -> str:
    return f"{ratio:,.0f} ×" if ratio >= 10 else f"{ratio:.2g} ×"


def pgd_speed(kind: type[OfflinePgd]) -> float:
    """Seconds of speech for each second of work, at the paper's number of steps and with the default loss."""
    defence = kind(preset("live", steps=PGD_STEPS), Roster().surrogates)
    protection = defence.prepare([clip.load() for clip in demo_voices().select("defender", "george")], 0)
    # A sentence's length, and just short of whole periods, so that online PGD wastes no descent.
    clip = torch.from_numpy(speech(16_000, 3 * PERIOD_S))[:-1]
    with empty_cache():
        return 3 * PERIOD_S / seconds(partial(protection, clip, 0))


def fit_recordings() -> list[Path]:
    return [clip.path for clip in demo_voices().select("defender", "george")]


def profile_rows(name: str, long_minutes: int, pgd: float, folder: Path) -> Iterator[tuple[str, str]]:
    recordings, path = fit_recordings(), folder / "profile"
    fit_s = seconds(lambda: vsmask.fit(recordings, preset=name, seed=0, progress=False).save(path))
    yield "Fitting and checking", f"{fit_s:.0f} s"
    profile, target = Profile.load(path), folder / "out.wav"
    # Only its speed counts here, and the paper preset may fail the check that would bar it from use.
    del profile.record["verdict"]
    profile.save(path)
    to_target = (target, "--profile", path, "--overwrite")
    for rate_hz in RATES_HZ:
        median_ms, tail_ms = np.percentile(block_times_ms(profile, speech(rate_hz, 20), rate_hz), [50, 99])
        yield (
            f"One 10 ms block at {rate_hz // 1000} kHz: median, 99th percentile",
            f"{median_ms:.2f}, {tail_ms:.2f} ms",
        )
    for rate_hz, minutes in ((16_000, long_minutes), (48_000, math.ceil(long_minutes / 6))):
        source, pcm = (write_speech(folder / file, rate_hz, minutes) for file in ("in.wav", "in.raw"))
        audio = soundfile.read(source, dtype="float32")[0]
        command_s, peak_mb = command("protect", source, *to_target)
        times_s = {
            "`Protector.feed`": seconds(partial(Protector(profile, rate_hz).feed, audio)),
            "`protect()`": seconds(
                partial(vsmask.protect, source, target, profile, overwrite=True, progress=False)
            ),
            "`vsmask protect`": command_s,
            "`vsmask stream`": command(
                "stream", "--profile", path, "--rate", rate_hz, "--channels", 1, piped=pcm
            )[0],
        }
        job = f"{minutes:g} min at {rate_hz // 1000} kHz"
        for interface, time_s in times_s.items():
            yield f"{interface}, {job}", f"{times(len(audio) / rate_hz / time_s)} real time"
        if rate_hz == 16_000:
            yield "`vsmask protect` against offline PGD", times(len(audio) / rate_hz / command_s / pgd)
        yield f"Peak memory of `vsmask protect`, {job}", f"{peak_mb:.0f} MB"
    longest = write_speech(folder / "in.wav", 16_000, 10 * long_minutes)
    _, peak_mb = command("protect", longest, *to_target)
    yield f"Peak memory of `vsmask protect`, {10 * long_minutes} min at 16 kHz", f"{peak_mb:.0f} MB"
    for label, length_minutes in (("5 s", 5 / 60), ("10 min", 10)):
        short_s, _ = command("protect", write_speech(folder / "in.wav", 16_000, length_minutes), *to_target)
        yield f"`vsmask protect`, {label} at 16 kHz: time taken", f"{short_s:.1f} s"


def cloner_speed(name: str) -> float:
    """Seconds of clone for each second of work."""
    cloner, corpus = load_cloner(name), demo_voices()
    pairs = zip(corpus.select("test", "heart"), corpus.select("test", "george"), strict=True)
    jobs = [
        partial(cloner.clone, reference.load(), source.load(), source.text) for reference, source in pairs
    ]
    jobs[0]()
    start_s = time.perf_counter()
    samples = sum(len(job()) for job in jobs)
    return samples / 16_000 / (time.perf_counter() - start_s)


def baseline_tree(baseline: str, folder: Path) -> Path:
    """`baseline` if it is a checkout, or else that commit, unpacked in `folder`."""
    if (Path(baseline) / "vsmask_core").is_dir():
        return Path(baseline).absolute()
    archive = folder / "baseline.zip"
    if subprocess.run(["git", "archive", "-o", archive, baseline, "vsmask_core"], cwd=CHECKOUT).returncode:
        raise SystemExit(f"{baseline} is neither a checkout nor a commit of this one. Give --baseline.")
    shutil.unpack_archive(archive, folder / "baseline")
    for path in (folder / "baseline").rglob("decoding.py"):  # PyAV 19 refuses this option of version 0.1
        path.write_text(path.read_text("utf-8").replace(', metadata_errors="replace"', ""), "utf-8")
    return folder / "baseline"


def probe(tree: Path, *arguments: object) -> bytes:
    line = [sys.executable, "-P", str(PROBE), *map(str, arguments)]
    return subprocess.check_output(line, env=os.environ | {"PYTHONPATH": str(tree)})


def speed_up_rows(baseline: Path, minutes: int, folder: Path) -> Iterator[tuple[str, list[float], str]]:
    """Each measure, the time that `baseline` and this checkout take for it, and that time's unit."""
    versions = [(baseline, folder / "then.vsmask"), (CHECKOUT, folder / "now.vsmask")]
    for tree, profile in versions:
        probe(tree, "fit", profile, *fit_recordings())

    def protect_s(source: Path) -> list[float]:
        times_s = []
        for tree, profile in versions:
            with tempfile.TemporaryDirectory(dir=folder) as out:
                times_s.append(
                    command("protect", source, Path(out, source.name), "--profile", profile, tree=tree)[0]
                )
        return times_s

    for rate_hz in RATES_HZ:
        source = write_speech(folder / "in.wav", rate_hz, minutes)
        yield f"`vsmask protect`, {minutes} min at {rate_hz // 1000} kHz", protect_s(source), "s"

    # By turns, so that a slow spell of the machine does not fall on one version.
    source = write_speech(folder / "in.wav", 16_000, engine_minutes := math.ceil(minutes / 15))
    rounds = [
        [json.loads(probe(tree, "time", path, source)) for tree, path in versions]
        for _ in range(ENGINE_ROUNDS)
    ]
    feed_ms, block_ms = (1000 * np.median(rounds, 0)).T.tolist()
    yield f"`Protector.feed`, {engine_minutes} min at 16 kHz, one thread", feed_ms, "ms"
    yield "One 10 ms block at 16 kHz, 99th percentile", block_ms, "ms"

    clips, count = folder / "clips", math.ceil(FILES_PER_HOUR * minutes / 60)
    clips.mkdir()
    for index, clip in enumerate(speech(16_000, 5 * count).reshape(count, -1)):
        soundfile.write(clips / f"{index}.wav", clip, 16_000, "PCM_16")
    yield f"`vsmask protect`, {count} files of 5 s at 16 kHz", protect_s(clips), "s"


def speed_up(baseline: str, minutes: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        rows = speed_up_rows(baseline_tree(baseline, Path(folder)), minutes, Path(folder))
        table = {
            measure: [f"{then:.4g} {unit}", f"{now:.4g} {unit}", f"{then / now:.2f} ×"]
            for measure, (then, now), unit in rows
        }
    return pd.DataFrame(table, [baseline, "This checkout", "Speed-up"]).T.to_markdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=int, default=60, help="length of the long recording")
    parser.add_argument(
        "--baseline", default=FIRST_RELEASE, help="a commit or a checkout; default: %(default)s"
    )
    parser.add_argument("--speed-up", action="store_true", help="stop after the comparison with the baseline")
    args = parser.parse_args()
    print(speed_up(args.baseline, args.minutes), end="\n\n", flush=True)
    if args.speed_up:
        return
    pgd = {kind.name: pgd_speed(kind) for kind in (OnlinePgd, OfflinePgd)}
    with tempfile.TemporaryDirectory() as folder:
        columns = {
            name: dict(profile_rows(name, args.minutes, pgd["offline_pgd"], Path(folder))) for name in PRESETS
        }
    # PGD has no command and no pipe, so it stands in the row of the plain call.
    row = f"`Protector.feed`, {args.minutes} min at 16 kHz"
    columns |= {name: {row: f"{times(speed)} real time"} for name, speed in pgd.items()}
    print(pd.DataFrame(columns).fillna("").to_markdown(), end="\n\n")
    print(
        pd.Series(
            {name: f"{cloner_speed(name):.0f} × real time" for name in CLONERS}, name="Cloning"
        ).to_markdown()
    )
    print(f"\n`vsmask --help`: {command('--help')[0]:.2f} s")
    print(f"Peak memory of `import torch` alone: {python('-c', 'import os, torch; os._exit(0)')[1]:.0f} MB")


if __name__ == "__main__":
    main()
