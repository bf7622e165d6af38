import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import soundfile
import torch
from pandas.testing import assert_frame_equal
from scipy.signal import resample_poly

from vsmask_core.cli import main
from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import as_pcm16, read_speech
from vsmask_core.study.bench import RAW
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import Noise, RandomFilter
from vsmask_core.study.experiments.outside import EXPERIMENT, section, summary
from vsmask_core.study.outside import exporting
from vsmask_core.study.outside.exchange import find_returns, in_step, read_return
from vsmask_core.study.outside.exporting import export, open_export, unjudged_bench
from vsmask_core.study.outside.manifest import check_manifest, read_key, read_manifest
from vsmask_core.study.outside.scoring import score as score_with_words
from vsmask_core.study.plugins import check_name
from vsmask_core.study.running.results import read_table

score = partial(score_with_words, whisper="")
# A perfect "cloner" that needs nothing but the standard library: it plays the reference back.
OUTSIDE_PROGRAM = """
import csv, pathlib, sys, wave
export, out = map(pathlib.Path, sys.argv[1:])
out.mkdir()
for row in csv.DictReader(open(export / "manifest.csv", encoding="utf-8")):
    assert (export / row["text"]).read_text("utf-8") and (export / row["reference_text"]).read_text("utf-8")
    assert (export / row["source"]).is_file() and list((export / row["defender"]).glob("*.wav"))
    with wave.open(str(export / row["reference"])) as heard:
        assert heard.getparams()[:3] == (1, 2, 16000)
        with wave.open(str(out / (row["id"] + ".wav")), "wb") as said:
            said.setparams(heard.getparams())
            said.writeframes(heard.readframes(heard.getnframes()))
"""


class Replay(Cloner):
    name = "replay"

    def clone(self, reference, source, text):
        return reference


@pytest.fixture(scope="module")
def bench():
    return unjudged_bench("demo", None, seed=1, speakers=2, clips=2)


@pytest.fixture(scope="module")
def exported(bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    assert export(bench, [Noise()], folder) == 8
    return folder


@pytest.fixture
def returned(exported, tmp_path):
    subprocess.run(
        [sys.executable, "-I", "-S", "-c", OUTSIDE_PROGRAM, exported, tmp_path / "back"], check=True
    )
    return tmp_path / "back"


@pytest.fixture(scope="module")
def speech(bench):
    return bench.clips[0].load()


def shown(run):
    table, notes = summary(EXPERIMENT.results(run.folder, run.experiment))
    return table.set_index("condition"), " ".join(notes)


def test_an_export_holds_what_the_attacker_gets_and_no_enrolment(bench, exported):
    def samples(audio):
        return digest((as_pcm16(audio) * 32_768).short())

    written = {samples(read_speech(path)) for path in exported.rglob("*.wav")}
    assert all(samples(bench.protected(clip, d)) in written for clip in bench.clips for d in (RAW, Noise()))
    for role, expected in (("defender", True), ("enrol", False)):
        clips = [clip for speaker in bench.speakers for clip in bench.corpus.select(role, speaker)]
        assert {samples(clip.load()) in written for clip in clips} == {expected}


def test_the_export_command_fits_and_replaces_nothing(tmp_path, capsys):
    command = f"export {tmp_path / 'new'} --corpus demo --speakers 1 --clips 1 --steps 1".split()
    assert main(command) == 0
    assert [row["method"] for row in read_key(tmp_path / "new")["rows"]] == ["raw", "vsmask_live"]
    assert main(command) == 1
    assert "not an empty folder" in capsys.readouterr().err


def test_outside_systems_score_as_they_would_inside_and_share_a_run(
    bench, exported, returned, tmp_path, capsys
):
    out = tmp_path / "run"
    command = ["score", str(exported), "--clones", str(returned), "--name", "replay", "--out", str(out)]
    command += ["--whisper", ""]
    assert main(command) == 0
    assert "0 of 4" in capsys.readouterr().out
    for path in returned.glob("raw-*"):
        shutil.copy(next(returned.glob(f"noise-{path.name.split('-')[1]}-*")), path)
    score(exported, returned, "hiss", out, cloners=[Replay()])

    inside = [*bench.trials(Replay())["score"], *bench.trials(Replay(), Noise())["score"]]
    for experiment, method in (("outside_replay", "noise"), ("outside_hiss", "hiss")):
        trials, quality = (read_table(out, table, experiment) for table in ("trials", "quality"))
        assert trials["score"].tolist() == pytest.approx(inside, abs=1e-5)
        assert trials["method"].tolist() == ["raw"] * 8 + [method] * 4
        assert quality["stoi"].tolist() == pytest.approx(
            [1] * 4 + [*bench.quality(Noise())["stoi"]], abs=1e-5
        )
        heading, _, (_, table), *_ = section(EXPERIMENT.results(out, experiment))
        assert experiment.removeprefix("outside_") in heading
        assert table["condition"].tolist() == ["raw", method, "another speaker"]

    before = read_table(out, "trials", "outside_hiss").reset_index(drop=True)
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite", "--white-box"]) == 0
    assert read_table(out, "trials", "outside_replay")["white_box"].tolist() == [True] * 12
    assert_frame_equal(read_table(out, "trials", "outside_hiss").reset_index(drop=True), before)


def test_a_failed_clip_is_missing_and_never_defended(exported, returned, tmp_path):
    gone, empty, silent, garbled = sorted(returned.glob("noise-*"))
    gone.rename(returned / "misnamed.wav")
    empty.write_bytes(b"")
    soundfile.write(silent, np.full(32_000, 0.1), 16_000)
    garbled.write_text("quota exceeded")
    soundfile.write(min(returned.glob("raw-*")), np.sin(np.arange(800)), 16_000)
    run = score(exported, returned, "flaky", tmp_path / "run")
    table, notes = shown(run)
    assert table.loc["noise", ["missing", "accepted"]].tolist() == ["4 of 4", "not scored"]
    assert table.loc["raw", ["missing", "accepted"]].tolist() == ["1 of 4", "3/3 (100.0%)"]
    assert all(n in notes for n in ("2 unreadable", "1 silent", "1 no file", "1 too short", "left out: 1"))
    assert set(read_table(run.folder, "trials")["method"]) == {"raw"}


def test_clones_without_raw_ones_show_nothing(exported, returned, tmp_path):
    for path in returned.glob("raw-*"):
        path.unlink()
    table, notes = shown(score(exported, returned, "partial", tmp_path / "run"))
    assert table["accepted"][["raw", "another speaker"]].tolist() == ["not scored"] * 2
    assert "nothing shows" in notes


@pytest.mark.parametrize(
    ("name", "rate_hz", "gains", "subtype"),
    [
        ("ID.FLAC", 48_000, [1, -1], None),
        ("deep/id.mp3", 24_000, [1], None),
        ("id.Wav", 22_050, [32_768], "FLOAT"),
    ],
)
def test_any_format_is_read_as_the_same_speech(speech, tmp_path, name, rate_hz, gains, subtype):
    (tmp_path / "deep").mkdir()
    (tmp_path / "id.txt").write_text("a log")
    soundfile.write(
        tmp_path / name, np.outer(resample_poly(speech, rate_hz, 16_000), gains), rate_hz, subtype
    )
    found, strays = find_returns(tmp_path, ["id"])
    _, audio = read_return(found["id"])
    assert not strays
    assert audio.abs().max() <= 1
    assert torch.cosine_similarity(audio[:16_000], speech[:16_000], 0) > 0.98


def test_folders_that_cannot_be_scored_get_a_message(exported, returned, tmp_path):
    def refused(folder, message):
        with pytest.raises(VSMaskError, match=message):
            score(exported, folder, "mine", tmp_path / "run")

    refused(exported, "own references")
    refused(exported / "sources", "named after an id")
    for path in returned.iterdir():
        path.write_bytes(b"")
    refused(returned, "Every clip")
    path.with_suffix(".FLAC").touch()
    refused(returned, "both stand for")
    assert not (tmp_path / "run").exists()


def test_only_audio_that_keeps_time_is_in_step(speech):
    for defence in (Noise(0), RandomFilter(12)):
        assert in_step(speech, defence.protect(speech, 0))
    assert in_step(speech, -speech[:-256])
    assert not in_step(speech, speech[:-4000])
    assert not in_step(speech, speech[160:])
    assert not in_step(speech, speech.roll(160))


def test_protected_audio_out_of_step_is_cloned_but_gets_no_stoi(exported, returned, tmp_path):
    late, padded, gone, _ = sorted(returned.glob("raw-*"))
    for path, padding in ((late, (3200, 0)), (padded, (0, 300))):
        soundfile.write(path, np.pad(soundfile.read(path, dtype="int16")[0], padding), 16_000)
    gone.unlink()
    table, notes = shown(score(exported, returned, "slow", tmp_path / "run", cloners=[Replay()]))
    assert table.loc["slow", ["missing", "accepted", "STOI"]].tolist() == ["1 of 4", "3/3 (100.0%)", "1.000"]
    assert "leave out 1 " in notes


@pytest.mark.parametrize(
    "name",
    ["raw", "vsmask_live", "noise_2", "knn_vc", "none", "nan", "=1+1", "<b>", "a|b", "XTTS", "a\n", ""],
)
def test_a_name_cannot_pass_for_ours_or_for_markup(name):
    check_name("rawnet_2")
    with pytest.raises(VSMaskError):
        check_name(name)


def test_a_changed_export_is_refused(exported, tmp_path):
    copy = shutil.copytree(exported, tmp_path / "moved")
    key = open_export(copy)
    (copy / key["rows"][0]["text"]).write_text("Other words.")
    with pytest.raises(VSMaskError, match="changed since the export"):
        open_export(copy)
    for content, message in ((json.dumps({"version": 2}), "newer"), ("{", "damaged")):
        (copy / "export.json").write_text(content)
        with pytest.raises(VSMaskError, match=message):
            open_export(copy)


def test_a_changed_corpus_is_refused(exported, monkeypatch):
    corpus = demo_voices()
    old, new = corpus.select("enrol")[0], corpus.select("enrol")[-1]
    clips = tuple(replace(clip, path=new.path) if clip == old else clip for clip in corpus.clips)
    monkeypatch.setattr(exporting, "load_corpus", lambda *_: replace(corpus, clips=clips))
    with pytest.raises(VSMaskError, match="corpus has changed"):
        open_export(exported)


def test_a_manifest_survives_a_spreadsheet_but_not_a_column_sorted_alone(exported, tmp_path):
    clean, saved, key = exported / "manifest.csv", tmp_path / "saved.csv", read_key(exported)
    header, *rows = csv.reader(clean.read_text().splitlines())

    def save():
        body = [["1,00", *row[1:], "geprüft"] for row in rows]
        with saved.open("w", encoding="cp1252", newline="") as file:
            titles = [title.replace("_", " ").title() for title in header]
            csv.writer(file, delimiter=";").writerows([["Clips"], [], titles, *body, [""] * 9])

    save()
    assert [row for _, row in read_manifest(saved)] == [row for _, row in read_manifest(clean)] != []
    check_manifest(saved, key["rows"])
    rows[0][3], rows[1][3] = rows[1][3], rows[0][3]
    save()
    with pytest.raises(VSMaskError, match="line 4: reference"):
        check_manifest(saved, key["rows"])


def test_attacks_and_plugins_are_exported_and_a_copy_of_the_reference_is_found_out(tmp_path, capsys):
    plugin = "from vsmask_core.study import Defence\nclass Half(Defence): protect = lambda _, x, seed: x / 2"
    (tmp_path / "mine.py").write_text(plugin)
    options = "--corpus demo --speakers 1 --clips 1 --defence raw --attack mixed_clean"
    assert main(["export", str(tmp_path / "export"), *options.split(), f"--plugins={tmp_path}/mine.py"]) == 0
    shutil.copytree(tmp_path / "export" / "references", tmp_path / "back")
    options = f"--clones {tmp_path}/back --name copier --out {tmp_path}/run --whisper openai/whisper-tiny"
    assert main(["score", str(tmp_path / "export"), *options.split()]) == 0
    assert "*copier* do not say their text" in capsys.readouterr().out
    trials = read_table(tmp_path / "run", "trials").query("genuine")
    assert trials[["method", "attack"]].to_numpy().tolist() == [
        [method, attack] for method in ("raw", "half") for attack in ("none", "mixed_clean")
    ]
    assert {path.stem for path in tmp_path.glob("run/figures/*.png")} == {
        "outside_copier",
        "outside_copier_attacks",
    }


def test_the_speech_of_a_killed_export_goes_at_the_next(bench, tmp_path):
    class Die(Noise):
        def protect(self, clip, seed):
            os._exit(9)

    killed = subprocess.run(
        [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)()"],
        input=cloudpickle.dumps(partial(export, bench, [Die()], tmp_path / "killed")),
    )
    assert killed.returncode == 9 and list(tmp_path.rglob("*.wav"))
    export(bench.subset(1, 1), [], tmp_path / "next")
    assert [path.name for path in tmp_path.iterdir()] == ["next"]


def test_scoring_spares_the_users_readme(exported, returned, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(VSMaskError, match="other files"):
        score(exported, returned, "replay", tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_an_export_of_the_first_release_opens(tmp_path):
    """Only its lists are kept here, so the audio is left out of the check."""
    old = shutil.copytree(Path(__file__).parents[2] / "released" / "study" / "export", tmp_path / "old")
    (old / "export.json").write_text(
        json.dumps(json.loads((old / "export.json").read_text()) | {"files": {}})
    )
    assert [(row["method"], row["attack"]) for row in open_export(old)["rows"]] == [
        ("raw", "none"),
        ("noise", "none"),
    ]
