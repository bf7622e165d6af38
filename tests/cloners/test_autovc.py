import pytest
import torch

from vsmask_core.cloners.autovc import (
    AutoVc,
    AutoVcContentEncoder,
    AutoVcDecoder,
    AutoVcGenerator,
    AutoVcPostnet,
    AutoVcWaveformEncoder,
    DVector,
)
from vsmask_core.cloners.frontend import AUTOVC
from vsmask_core.cloners.hifigan import HifiGan
from vsmask_core.errors import VSMaskError


@pytest.fixture(scope="module")
def d_vector(with_named_weights):
    return with_named_weights(DVector())


@pytest.fixture(scope="module")
def generator(with_named_weights):
    return with_named_weights(AutoVcGenerator())


@pytest.fixture(scope="module")
def cloner(d_vector, generator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("autovc")
    torch.save({"model_b": d_vector.state_dict(prefix="module.")}, folder / "3000000-BL.ckpt")
    torch.save({"model": generator.state_dict()}, folder / "autovc.ckpt")
    torch.save({"generator": HifiGan().state_dict()}, folder / "g_03280000")
    return AutoVc.from_published(folder)


def test_shapes_are_the_published_ones(d_vector, generator, assert_published_shapes):
    assert_published_shapes(d_vector, "autovc_dvector", prefix="module.")
    assert_published_shapes(generator, "autovc_generator")


def test_d_vector_matches_the_original(d_vector, named_noise, check_values):
    assert sum(parameter.numel() for parameter in d_vector.parameters()) == 12_257_536
    embedding = d_vector(named_noise("x", 1, 20, 80))
    assert embedding.shape == (1, 256)
    assert check_values(embedding) == pytest.approx([0.0660, -0.0458, 0.0466, 0.0624], abs=2e-4)


def test_generator_matches_the_original(generator, named_noise, check_values):
    assert sum(parameter.numel() for parameter in generator.parameters()) == 28_422_464
    converted = generator(named_noise("x", 1, 64, 80), named_noise("src", 1, 256), named_noise("ref", 1, 256))
    assert converted.shape == (1, 64, 80)
    assert check_values(converted) == pytest.approx([0.1085, -0.1992, -0.0304, 0.3742], abs=2e-4)


def test_other_sizes_and_a_ragged_last_run_work():
    shared = {"mel_bins": 10, "embedding_size": 6, "channels": 8, "bottleneck_size": 2, "lstm_layers": 1}
    small = AutoVcGenerator(
        AutoVcContentEncoder(**shared, conv_layers=1, stride_frames=4),
        AutoVcDecoder(**shared, lstm_size=8),
        AutoVcPostnet(mel_bins=10, channels=8, conv_layers=2),
    )
    mels, voices = torch.randn(2, 13, 10), torch.randn(2, 6)
    assert small.encoder(mels, voices).shape == (2, 4, 4)
    assert small(mels, voices, voices).shape == mels.shape


def test_the_published_layout_loads(cloner, d_vector, generator):
    torch.testing.assert_close(cloner.encoder.network.state_dict(), d_vector.state_dict())
    torch.testing.assert_close(cloner.generator.state_dict(), generator.state_dict())


def test_without_files_the_error_names_the_alternatives(tmp_path, monkeypatch):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    with pytest.raises(VSMaskError, match=r"3000000-BL\.ckpt.*compact autovc"):
        AutoVc.from_published()


def test_the_voice_is_the_unnormalised_mean_of_half_overlapping_crops(buzz):
    small = DVector(lstm_size=8, lstm_layers=1)
    waveforms = torch.stack([buzz(0.25, 100), buzz(0.25, 250)])
    mels = AUTOVC.mel(waveforms).mT
    assert mels.shape[1] == 16
    expected = sum(small(mels[:, start : start + 8]) for start in (0, 4, 8)) / 3
    torch.testing.assert_close(AutoVcWaveformEncoder(small, crop_frames=8)(waveforms), expected)


def test_a_defence_can_be_fitted_against_the_encoder(cloner, buzz, assert_fittable):
    assert_fittable(cloner.encoder, buzz(0.2))


def test_a_clone_has_the_sources_length_and_depends_on_the_reference(cloner, buzz):
    source = buzz(0.2)
    low, high = (cloner.clone(buzz(0.2, pitch_hz), source, "") for pitch_hz in (100, 250))
    assert low.shape == source.shape
    assert 0 < low.abs().max() <= 1
    assert not torch.equal(low, high)
