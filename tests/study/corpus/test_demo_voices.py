from itertools import combinations

import soundfile

from vsmask_core.study.corpus import load_corpus
from vsmask_core.study.corpus.demo import VOICES_DIR

CORPUS = load_corpus("demo")


def durations_s(role, speaker):
    return [soundfile.info(clip.path).duration for clip in CORPUS.select(role, speaker)]


def test_two_women_and_two_men_are_victims_and_as_many_are_decoys():
    for role in ("defender", "test", "enrol", "decoy"):
        sexes = {clip.speaker: clip.sex for clip in CORPUS.select(role)}
        assert sorted(sexes.values()) == ["F", "F", "M", "M"]
    assert CORPUS.speakers("decoy") == sorted(folder.name for folder in VOICES_DIR.glob("decoy_*"))


def test_every_voice_has_enough_speech():
    for speaker in CORPUS.speakers():
        assert sum(durations_s("defender", speaker)) >= 65
        assert [4 <= duration_s <= 6 for duration_s in durations_s("test", speaker)] == [True] * 6
        assert [duration_s > 5 for duration_s in durations_s("enrol", speaker)] == [True] * 2
    assert all(sum(durations_s("decoy", speaker)) >= 9 for speaker in CORPUS.speakers("decoy"))


def test_roles_share_no_sentence_and_test_sentences_are_unique():
    texts = [{clip.text for clip in CORPUS.select(role)} for role in ("test", "defender", "enrol", "decoy")]
    assert all(first.isdisjoint(second) for first, second in combinations(texts, 2))
    assert len(texts[0]) == len(CORPUS.select("test"))


def test_the_manifest_lists_every_file_and_they_stay_small():
    paths = sorted(VOICES_DIR.glob("*/*.ogg"))
    assert paths == sorted(clip.path for clip in CORPUS.clips)
    assert sum(path.stat().st_size for path in paths) < 6e6
    assert 0.1 < CORPUS.clips[0].load().abs().max() < 0.9
