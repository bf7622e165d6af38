import huggingface_hub
import pytest
import torch

from vsmask_core.cloners.sv2tts import Sv2tts
from vsmask_core.cloners.tacotron import Tacotron
from vsmask_core.cloners.wavernn import WaveRnn
from vsmask_core.errors import VSMaskError
from vsmask_core.speakers.ge2e import Ge2e

NO_SOURCE = torch.empty(0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sv2tts")
    torch.manual_seed(0)
    # Stops at its first chance, which is after 15 frames at this step size.
    synthesizer = Tacotron(frames_per_step=3).state_dict() | {"decoder.stop_proj.bias": torch.tensor([99.0])}
    loss = {"similarity_weight": torch.ones(1), "similarity_bias": torch.zeros(1)}
    encoder = {key: value.detach() for key, value in Ge2e().named_parameters()} | loss
    for name, weights in {
        "encoder": encoder,
        "synthesizer": synthesizer,
        "vocoder": WaveRnn().state_dict(),
    }.items():
        torch.save({"model_state": weights, "optimizer_state": {"state": {}}}, folder / f"{name}.pt")
    return folder


@pytest.fixture(scope="module")
def cloner(folder):
    return Sv2tts.from_published(folder, vocoder="griffin_lim")


def test_the_published_layout_loads_from_the_hub(folder, tmp_path, monkeypatch):
    hub = {("CorentinJ/SV2TTS", path.name): str(path) for path in folder.iterdir()}
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *request: hub.pop(request))
    cloner = Sv2tts.from_published()
    assert not hub
    assert cloner.synthesizer.decoder.r == 3
    torch.testing.assert_close(cloner.vocoder.state_dict(), torch.load(folder / "vocoder.pt")["model_state"])


def test_missing_files_and_unknown_vocoders_name_the_alternatives(tmp_path):
    with pytest.raises(VSMaskError, match=r"encoder\.pt.*compact sv2tts"):
        Sv2tts.from_published(tmp_path)
    with pytest.raises(VSMaskError, match="wavernn or griffin_lim"):
        Sv2tts.from_published(tmp_path, vocoder="wavenet")


def test_a_defence_can_be_fitted_against_the_encoder(cloner, buzz, assert_fittable):
    assert_fittable(cloner.encoder, buzz(0.5))


def test_a_clone_is_repeatable_and_follows_the_text_and_the_reference(cloner, buzz):
    before = torch.get_rng_state()
    clone = cloner.clone(buzz(1.6), NO_SOURCE, "Hello.")
    assert clone.shape == (14 * 200,)
    assert 0 < clone.abs().max() <= 1
    assert torch.equal(before, torch.get_rng_state())
    assert torch.equal(clone, cloner.clone(buzz(1.6), NO_SOURCE, "Hello."))
    assert not torch.equal(clone, cloner.clone(buzz(1.6), NO_SOURCE, "Goodbye."))
    assert not torch.equal(clone, cloner.clone(buzz(1.6, 250), NO_SOURCE, "Hello."))


def test_a_clone_runs_through_wavernn_and_fades_out(cloner, buzz):
    small = WaveRnn(resnet_blocks=1, rnn_size=8, dense_size=8, segment_samples=200, overlap_samples=20)
    clone = Sv2tts(cloner.encoder, cloner.synthesizer, small).clone(buzz(0.5), NO_SOURCE, "Hello.")
    assert clone.shape == (14 * 200,)
    assert 0 < clone.abs().max() <= 1
    assert clone[-1] == 0
