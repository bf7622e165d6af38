import csv
import shutil
from collections import Counter

import numpy as np
import pytest
import soundfile
import torch

from vsmask_core.errors import VSMaskError
from vsmask_core.study.corpus import Clip, librispeech, load_corpus, split
from vsmask_core.study.corpus.librispeech import SPLIT_PATH
from vsmask_core.study.corpus.selection import Selection
from vsmask_core.study.corpus.speaker_table import read_sexes

ROLES = ("defender", "test", "enrol")


def write_tone(path, duration_s=6, rate_hz=8_000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(duration_s * rate_hz)) / rate_hz)
    soundfile.write(path, np.tile(tone[:, None], channels), rate_hz)


def roles_by_id(corpus):
    return {clip.id: clip.role for clip in corpus.clips}


@pytest.fixture
def own(tmp_path):
    root = tmp_path / "own"
    for speaker in ("ann", "bob"):
        for number in range(6):
            write_tone(root / speaker / f"{number}.wav")
    return root


def test_a_clip_loads_as_mono_at_16_khz(tmp_path):
    write_tone(tmp_path / "a.flac", 1, 48_000, channels=2)
    speech = Clip("a", "ann", "F", "test", tmp_path / "a.flac", "").load()
    assert (speech.shape, speech.dtype) == ((16_000,), torch.float32)
    assert torch.fft.rfft(speech).abs().argmax() == 440
    assert speech[100:-100].abs().max() == pytest.approx(0.5, abs=0.01)


def test_test_clean_alone_serves_the_victims_roles(tmp_path):
    with SPLIT_PATH.open() as file:
        rows = [row for row in csv.DictReader(file) if row["subset"] == "test-clean"]
    for row in rows:
        (tmp_path / f"{row['clip']}.flac").touch()
    (tmp_path / "1580-141083-0000.opus").touch()
    (tmp_path / "1580-141083.trans.txt").write_text("1580-141083-0000 SOME WORDS\n\n")
    corpus = load_corpus("librispeech", tmp_path)
    for role in ROLES:
        assert [clip.id for clip in corpus.select(role)] == [
            row["clip"] for row in rows if row["role"] == role
        ]
        assert len(corpus.speakers(role)) == 12
    (clip,) = (clip for clip in corpus.select("test", "1580") if clip.text)
    assert (clip.sex, clip.text, clip.path.suffix) == ("F", "SOME WORDS", ".flac")
    with pytest.raises(VSMaskError, match="download dev-clean train-clean-100 train-clean-5 "):
        corpus.select("background")

    clip.path.unlink()
    clip.path.with_suffix(".opus").unlink()
    with pytest.raises(VSMaskError, match=r"lacks 1 of LibriSpeech's test clips.*download test-clean "):
        load_corpus("librispeech", tmp_path).speakers()


def test_real_librispeech_loads(real_speech):
    clips = load_corpus("librispeech", real_speech).select("test")
    assert len(clips) == 144
    assert all(clip.text for clip in clips)
    assert np.array_equal(clips[0].load(), soundfile.read(clips[0].path, dtype="float32")[0])


@pytest.mark.parametrize(
    ("audio", "endings", "prefix"),
    [("wav48", [".wav"], ""), ("wav48_silence_trimmed", ["_mic1.flac", "_mic2.flac"], "p")],
)
def test_vctk_releases(tmp_path, audio, endings, prefix):
    root = tmp_path / "VCTK-Corpus"
    for speaker in ("p225", "p315"):
        for number in range(1, 7):
            for ending in endings:
                write_tone(root / audio / speaker / f"{speaker}_00{number}{ending}")
    (root / "txt" / "p225").mkdir(parents=True)
    (root / "txt" / "p225" / "p225_001.txt").write_text("Please call Stella.\n")
    (root / "speaker-info.txt").write_text(
        f"ID  AGE  GENDER  ACCENTS  REGION\n{prefix}225  23  F    English    Southern  England\n"
        f"{prefix}315  18  M    American  New  England\n"
    )
    corpus = load_corpus("vctk", tmp_path)
    assert len(corpus.clips) == 12
    assert all(clip.path.name == clip.id + endings[0] for clip in corpus.clips)
    assert {(clip.speaker, clip.sex) for clip in corpus.clips} == {("p225", "F"), ("p315", "M")}
    assert {clip.id: clip.text for clip in corpus.clips if clip.text} == {"p225_001": "Please call Stella."}
    assert all(corpus.speakers(role) == ["p225", "p315"] for role in ROLES)


def test_a_folders_split_survives_a_move_stray_files_and_new_speakers(own, tmp_path):
    before = load_corpus("folder", own)
    assert len(roles_by_id(before)) == len(before.clips) == 12
    assert all(before.speakers(role) == ["ann", "bob"] for role in ROLES)
    assert {clip.sex for clip in before.clips} == {"unknown"}

    moved = own.rename(tmp_path / "moved")
    for stray in ("notes.txt", "loose.wav", "ann/._0.wav", "ann/Thumbs.db", ".trash/0.wav", "docs/a.pdf"):
        (moved / stray).parent.mkdir(exist_ok=True)
        (moved / stray).write_text("stray")
    write_tone(moved / "ann" / "cough.wav", 0.3)
    shutil.copytree(moved / "ann", moved / "abe" / "monday")
    (moved / "speakers.csv").write_text("speaker,sex\nann,F\n")
    after = load_corpus("folder", moved)
    assert {clip.id: clip.role for clip in after.clips if clip.speaker != "abe"} == roles_by_id(before)
    assert {clip.speaker: clip.sex for clip in after.clips} == {
        "abe": "unknown",
        "ann": "F",
        "bob": "unknown",
    }


def test_dealing_stops_at_the_budgets(own, monkeypatch):
    monkeypatch.setattr(split, "BUDGETS_S", {"defender": 12, "test": 6, "enrol": 6})
    roles = Counter(clip.role for clip in load_corpus("folder", own).clips if clip.speaker == "ann")
    assert roles == {"defender": 2, "test": 1, "enrol": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda root: write_tone(root / "cy" / "all.wav", 30), "Speaker cy has too little speech: 30 s in 1"),
        (
            lambda root: [write_tone(root / "cy" / f"{n}.wav", 2) for n in range(4)],
            "cy has too little speech",
        ),
        (lambda root: shutil.rmtree(root / "bob"), "two speakers or more"),
        (lambda root: write_tone(root / "bob" / "0.flac"), "would both be the clip 'bob-0'"),
        (lambda root: (root / "bob" / "0.wav").write_text("text"), "0.wav is not audio"),
        (shutil.rmtree, "There is no folder"),
    ],
)
def test_an_unusable_folder_is_explained(own, change, message):
    change(own)
    with pytest.raises(VSMaskError, match=message):
        load_corpus("folder", own)


@pytest.mark.parametrize(
    ("name", "has_root", "message"),
    [
        ("timit", False, "demo, librispeech, vctk, folder"),
        ("folder", False, "needs a path"),
        ("demo", True, "takes no folder"),
        ("vctk", True, "no VCTK clips"),
        ("librispeech", True, "download test-clean"),
    ],
)
def test_a_wrong_choice_of_corpus_is_explained(tmp_path, name, has_root, message):
    with pytest.raises(VSMaskError, match=message):
        load_corpus(name, tmp_path if has_root else None)


@pytest.mark.parametrize(
    "table",
    [
        "speaker,sex\nzoë,F\n007,M\n",
        "\ufeffSpeaker;Gender\r\nZoë;female\r\n;\r\n7;Male\r\n",
        'Our class, autumn\n\nage\tsex\tspeaker\n30\t f \t"zoe\u0308"\n41\tm\t007\n52\tm\tabsent',
    ],
)
def test_speaker_tables_from_spreadsheets(tmp_path, table):
    (tmp_path / "speakers.csv").write_bytes(table.encode())
    assert read_sexes(tmp_path / "speakers.csv", {"zoë", "007"}) == {"zoë": "F", "007": "M"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (b"ann,F\n", "no header row"),
        (b"speaker,sex\nann,1\n", "line 2: the sex is '1'"),
        (b"speaker,sex\nann,F\nAnn,M\n", "line 3: 'Ann' is listed again"),
        (b"speaker,sex\nanne,F\n", "lists 'anne'.*folder 'ann'"),
        ("speaker,sex\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_ambiguous_speaker_table_is_refused(tmp_path, table, message):
    (tmp_path / "speakers.csv").write_bytes(table)
    with pytest.raises(VSMaskError, match=message):
        read_sexes(tmp_path / "speakers.csv", {"ann"})


def test_a_few_speakers_include_the_hard_voices(real_speech):
    assert {"5142", "8463"} <= set(Selection(librispeech(real_speech), speakers=4).speakers)
