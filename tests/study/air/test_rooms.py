import numpy as np
import pytest
import soundfile as sf
import torch

from vsmask_core.errors import VSMaskError
from vsmask_core.study.air.rooms import (
    LEAD_SAMPLES,
    SIMULATED_DECAYS_S,
    by_room,
    folder_name,
    load_rooms,
    reverberate,
    split_rooms,
)


def write_response(path, arrivals, rate_hz=48_000):
    response = np.zeros(2 * rate_hz)
    for time_s, size in arrivals.items():
        response[round(time_s * rate_hz)] = size
    path.parent.mkdir(exist_ok=True)
    sf.write(path, response, rate_hz)


def test_simulated_rooms_follow_the_seed():
    first, again, other = (load_rooms("", seed) for seed in (0, 0, 1))
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not any(torch.equal(first[name], other[name]) for name in first)


@pytest.mark.parametrize(("room", "decay_s"), SIMULATED_DECAYS_S.items())
def test_simulated_rooms_decay_as_stated(room, decay_s):
    response = load_rooms("", 0)[f"simulated_{room}_1"]
    left_db = 10 * response.square().flip(0).cumsum(0).flip(0).log10()
    fall_of_20_db_s = ((left_db > -35).sum() - (left_db > -15).sum()) / 16_000
    assert 3 * float(fall_of_20_db_s) == pytest.approx(decay_s, rel=0.15)


def test_a_file_is_resampled_and_aligned_to_the_direct_sound_and_not_to_a_louder_echo(tmp_path):
    write_response(tmp_path / "hall.wav", {0.1: 0.6, 0.11: 0.8})
    ((name, response),) = load_rooms(str(tmp_path), 0).items()
    assert (name, len(response)) == ("hall", 16_000)
    assert response.abs().topk(2).indices.tolist() == [LEAD_SAMPLES + 160, LEAD_SAMPLES]
    assert float(response.norm()) == pytest.approx(1)


def test_no_room_is_both_trained_and_tested_on(tmp_path):
    names = ["hall_0_1", "hall_0_2", "kitchen/near", "kitchen/far", "room1", "room2"]
    for name in names:
        write_response(tmp_path / f"{name}.wav", {0.0: 0.5}, 16_000)
    training, test = split_rooms(load_rooms(str(tmp_path), 0))
    assert (list(by_room(training)), list(by_room(test))) == (["hall", "room1"], ["kitchen", "room2"])
    assert sorted([*training, *test]) == sorted(names)


def test_a_record_gets_no_path():
    assert [folder_name(folder) for folder in ("", "~/private/halls/", "/a,b/c=d/halls")] == [
        "",
        "halls",
        "halls",
    ]


def test_unusable_folders_are_named(tmp_path):
    with pytest.raises(VSMaskError, match="no folder"):
        load_rooms(str(tmp_path / "missing"), 0)
    with pytest.raises(VSMaskError, match="no recordings"):
        load_rooms(str(tmp_path), 0)
    for name in ("hall_1.wav", "hall_2.wav"):
        write_response(tmp_path / name, {0.01: 0.5})
    with pytest.raises(VSMaskError, match="two rooms"):
        split_rooms(load_rooms(str(tmp_path), 0))
    write_response(tmp_path / "hall_2.flac", {0.01: 0.5})
    with pytest.raises(VSMaskError, match="called hall_2"):
        load_rooms(str(tmp_path), 0)
    write_response(tmp_path / "empty.wav", {})
    with pytest.raises(VSMaskError, match="empty is silent"):
        load_rooms(str(tmp_path), 0)


@pytest.mark.parametrize("samples", [300, 5_000])
def test_reverberation_is_a_causal_convolution_with_gradients(samples):
    audio = torch.randn(2, samples, generator=torch.Generator().manual_seed(0))
    response = load_rooms("", 0)["simulated_booth_1"]
    expected = np.convolve(audio[1], response)[:samples]
    heard = reverberate(audio.requires_grad_(), response)
    np.testing.assert_allclose(heard[1].detach(), expected, atol=1e-4)
    heard.square().sum().backward()
    assert audio.grad.abs().sum() > 0
