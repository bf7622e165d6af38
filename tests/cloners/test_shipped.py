import pytest
import torch

from vsmask_core.cloners.compact.pitch import CENTRE_HZ, pitch_contour
from vsmask_core.cloners.registry import CLONERS, load_cloner
from vsmask_core.cloners.wav2vec2 import layer_features, load_wav2vec2, shared_features
from vsmask_core.errors import VSMaskError
from vsmask_core.shipped import WEIGHTS_DIR
from vsmask_core.speakers.registry import SHIPPED, load_encoder
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices, librispeech


def first_clip(speaker):
    return demo_voices().select("test", speaker)[0]


@pytest.mark.parametrize("name", CLONERS)
def test_the_voice_comes_from_the_reference(name):
    cloner, judge, source = load_cloner(name), load_encoder("demo_judge"), first_clip("emma")
    victims = ("heart", "george", "michael")
    enrolments = torch.stack(
        [judge.enrol(c.load() for c in demo_voices().select("enrol", s)) for s in (*victims, "emma")]
    )
    clones = [cloner.clone(first_clip(victim).load(), source.load(), source.text) for victim in victims]
    assert (judge.embed(clones) @ enrolments.T).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["adain_vc", "autovc", "sv2tts", *SHIPPED])
def test_a_defence_can_be_fitted_against_the_encoder(name, assert_fittable):
    encoder = load_encoder(name) if name in SHIPPED else load_cloner(name).encoder
    assert_fittable(encoder, first_clip("heart").load()[:32_000])


def test_text_to_speech_needs_text_and_ignores_the_source():
    cloner, reference = load_cloner("sv2tts"), first_clip("heart").load()
    assert torch.equal(
        cloner.clone(reference, reference, "Two cafés."), cloner.clone(reference, torch.zeros(1), "2 CAFES")
    )
    with pytest.raises(VSMaskError, match="transcript"):
        cloner.clone(reference, reference, " ... ")


def test_stopping_wav2vec2_early_gives_its_own_hidden_states():
    model, speech = load_wav2vec2(), first_clip("heart").load()[:16_000]
    padded = torch.nn.functional.pad((speech - speech.mean()) / speech.std(), (200, 200))
    whole = model.wav2vec2(padded[None], output_hidden_states=True).hidden_states[4][0]
    assert torch.cosine_similarity(layer_features(model, speech, 4)[-1], whole).min() > 0.98


def test_kept_features_are_the_computed_ones_whatever_a_caller_does_to_them():
    model, speech = load_wav2vec2(), first_clip("heart").load()[:16_000]
    shared_features(model, speech, [2]).zero_()
    for clip in (speech, speech.flip(0)):
        expected = torch.stack(layer_features(model, clip, 3))[[2, 3]]
        assert torch.equal(shared_features(model, clip, [2]), expected[:1])
        assert torch.equal(shared_features(model, clip, [2, 3]), expected)


def test_pitch_of_a_tone_and_of_silence():
    tone = torch.sin(2 * torch.pi * 2 * CENTRE_HZ * torch.arange(16_000) / 16_000)
    torch.testing.assert_close(pitch_contour(tone)[:, 10:-10], torch.ones(2, 81), atol=0.01, rtol=0)
    assert not pitch_contour(torch.zeros(800)).any()


def test_the_weights_stay_small_and_each_has_a_card():
    files = list(WEIGHTS_DIR.glob("*.safetensors"))
    assert sum(path.stat().st_size for path in files) <= 35e6
    assert all(f"`{path.stem}`" in (WEIGHTS_DIR / "README.md").read_text("utf-8") for path in files)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_encoders_tell_real_speakers_apart(real_speech, name):
    encoder = load_encoder(name)
    # Enrolment is from another recording, whose colour differs. An encoder that hears that is no verifier.
    most = 0.1 if encoder.hears_colour else 0.06
    assert Bench(librispeech(real_speech), encoder).calibration.equal_error_rate <= most
