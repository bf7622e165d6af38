import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from vsmask_core.cloners.adain_vc import (
    AdainContentEncoder,
    AdainDecoder,
    AdainNetwork,
    AdainSpeakerEncoder,
    AdainVc,
)
from vsmask_core.cloners.frontend import ADAIN_VC
from vsmask_core.errors import VSMaskError


@pytest.fixture(scope="module")
def network(with_named_weights):
    return with_named_weights(AdainNetwork())


@pytest.fixture(scope="module")
def folder(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adain_vc")
    torch.save(network.state_dict(), folder / "vctk_model.ckpt")
    statistics = {"mean": np.full(512, 0.3, np.float32), "std": np.full(512, 0.15, np.float32)}
    (folder / "attr.pkl").write_bytes(pickle.dumps(statistics, 3))
    return folder


@pytest.fixture(scope="module")
def cloner(folder):
    return AdainVc.from_published(folder, replace(ADAIN_VC, griffin_lim_rounds=4))


def test_shapes_are_the_published_ones(network, assert_published_shapes):
    assert_published_shapes(network, "adain_vc")


def test_size_and_outputs_match_the_original(network, named_noise, check_values):
    assert sum(parameter.numel() for parameter in network.parameters()) == 9_040_512
    embedding = network.speaker_encoder(named_noise("ref", 1, 512, 37))
    assert embedding.shape == (1, 128)
    assert check_values(embedding) == pytest.approx([-3.4747, -12.6834, 5.2165, 10.0298], abs=2e-4)
    converted = network(named_noise("x", 1, 512, 45), embedding)
    assert converted.shape == (1, 512, 48)
    assert check_values(converted) == pytest.approx([-27.3454, 31.7653, -79.0696, 41.0967], abs=5e-3)


def test_other_sizes_and_subsampling_work():
    shared = {"mel_bins": 20, "channels": 8, "bank_kernels": (1, 4), "bank_channels": 4}
    small = AdainNetwork(
        AdainSpeakerEncoder(**shared, embedding_size=6, strides=(2,), dense_blocks=1),
        AdainContentEncoder(**shared, content_size=3, strides=(1, 3)),
        AdainDecoder(mel_bins=20, channels=8, content_size=3, embedding_size=6, upsampling=(3,)),
    )
    mels = torch.randn(2, 20, 31)
    assert small(mels, small.speaker_encoder(mels)).shape == (2, 20, 33)


def test_the_published_layout_loads(cloner, network):
    torch.testing.assert_close(cloner.network.state_dict(), network.state_dict())
    torch.testing.assert_close(cloner.encoder.mean, torch.full((512, 1), 0.3))
    torch.testing.assert_close(cloner.encoder.std, torch.full((512, 1), 0.15))


def test_without_files_the_error_names_the_alternatives(tmp_path, monkeypatch):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    with pytest.raises(VSMaskError, match=r"vctk_model\.ckpt or model\.ckpt.*compact adain_vc"):
        AdainVc.from_published()


def test_gradients_reach_the_speech_and_not_the_trimmed_silence(cloner, buzz):
    waveforms = torch.stack([buzz(0.6), torch.cat([buzz(0.3), torch.zeros(4800)])]).requires_grad_()
    embeddings = cloner.encoder(waveforms)
    embeddings.square().sum().backward()
    assert embeddings.shape == (2, 128)
    assert waveforms.grad.isfinite().all()
    assert (waveforms.grad[:, :4800].abs().amax(1) > 0).all()
    assert not waveforms.grad[1, -2000:].any()


def test_a_defence_can_be_fitted_against_the_encoder(cloner, buzz, assert_fittable):
    assert_fittable(cloner.encoder, buzz(0.6))


def test_a_click_in_silence_still_embeds(cloner):
    click = torch.zeros(8000).index_fill(0, torch.tensor(4000), 1.0)
    assert cloner.encoder.embed([click]).norm() == pytest.approx(1)


def test_a_clone_has_the_sources_length_and_depends_on_the_reference(cloner, buzz):
    source = buzz(0.5)
    low, high = (cloner.clone(buzz(0.3, pitch_hz), source, "") for pitch_hz in (100, 250))
    assert low.shape == (47 * 200,)  # 41 frames round up to 48, each of 200 samples at 16 kHz.
    assert 0 < low.abs().max() <= 1
    assert not torch.allclose(low, high)


@pytest.mark.parametrize(("reference_s", "source_s"), [(0.0, 0.5), (0.09, 0.5), (0.5, 0.19)])
def test_clips_too_short_for_the_network_are_refused(cloner, buzz, reference_s, source_s):
    with pytest.raises(VSMaskError, match="too short"):
        cloner.clone(buzz(reference_s), buzz(source_s), "")


def test_the_shortest_accepted_clips_run(cloner, buzz):
    assert cloner.clone(buzz(0.1), buzz(0.2), "").isfinite().all()
