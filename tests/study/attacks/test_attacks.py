"""Every attack keeps its contract, and has a positive control: something that it does remove."""

import numpy as np
import pytest
import torch
from scipy import signal

from vsmask_core.errors import VSMaskError
from vsmask_core.media.audio import as_pcm16
from vsmask_core.study.attacks.equaliser import Reequaliser
from vsmask_core.study.attacks.registry import ATTACKS, load_attack
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import demo_voices
from vsmask_core.study.defences import Defence, Noise, Raw, protection_by

RATE_HZ = 16_000
CORPUS = demo_voices()
# No whole number of any attack's frames.
SPEECH = CORPUS.select("test")[0].load()[:24_007]
TIMES_S = torch.arange(len(SPEECH)) / RATE_HZ


@pytest.fixture(autouse=True)
def seeded_and_uncached(tmp_path, monkeypatch):
    monkeypatch.setenv("VSMASK_CACHE", str(tmp_path))
    torch.manual_seed(0)


def snr_db(clean, other):
    return float(20 * (clean.norm() / (other - clean).norm()).log10())


def lag_samples(clean, other):
    return signal.correlate(other, clean).argmax() - len(clean) + 1


def envelope(audio):
    power = signal.fftconvolve(audio.square().numpy(), signal.get_window("hann", 401), "same")
    amplitude = np.sqrt(np.abs(power))
    return amplitude - amplitude.mean()


def tone(frequency_hz):
    return torch.sin(2 * torch.pi * frequency_hz * TIMES_S)


def spectrum(audio):
    return torch.stft(audio, 512, 128, window=torch.hann_window(512), return_complex=True)


def spectral_distance_db(first, second):
    """The mean level difference where the speech is loud, after matching the overall levels."""
    loud = spectrum(SPEECH).abs() > 0.02 * spectrum(SPEECH).abs().max()
    difference_db = 20 * (spectrum(first).abs() / spectrum(second).abs()).log10()[loud]
    return float((difference_db - difference_db.median()).abs().mean())


def equalised(gains_db):
    """SPEECH under gains (bins, frames), or (bins, 1)."""
    changed = spectrum(SPEECH) * 10 ** (gains_db / 20)
    return torch.istft(changed, 512, 128, window=torch.hann_window(512), length=len(SPEECH))


@pytest.mark.parametrize("name", ATTACKS)
def test_raw_speech_keeps_its_length_and_timing_and_silence_stays_silent(name):
    attack, given = load_attack(name), SPEECH.clone()
    attacked = attack(given)
    assert attack.name == name
    assert torch.equal(given, SPEECH)
    assert (attacked.shape, attacked.dtype) == (SPEECH.shape, torch.float32)
    if name in ("mel_128", "lpc_10"):
        # These make up a new waveform, so only the envelope can be in step: to within half a hop.
        assert abs(lag_samples(envelope(SPEECH), envelope(attacked))) <= 100
    else:
        # An equaliser's phase may move the peak by a few samples, but a codec's delay is hundreds.
        assert abs(lag_samples(SPEECH, attacked)) <= (8 if name == "podcast" else 0)
    silence = attack(torch.zeros(100))
    assert len(silence) == 100
    assert silence.abs().max() < 1e-3


def test_an_unknown_attack_is_refused_with_the_choices():
    with pytest.raises(VSMaskError, match="denoiser"):
        load_attack("denoise")


def test_the_denoiser_undoes_noise():
    noisy = as_pcm16(Noise(5).protect(SPEECH, 0))
    assert snr_db(SPEECH, load_attack("denoiser")(noisy)) > snr_db(SPEECH, noisy) + 5


@pytest.mark.parametrize(
    ("name", "frequency_hz"),
    [
        ("down_up_24k", 7_950),
        ("down_up_8k", 4_500),
        ("mel_128", 7_800),
        ("mp3", 7_950),
        ("podcast", 20),
    ],
)
def test_a_tone_outside_the_kept_band_is_removed(name, frequency_hz):
    def level(audio):
        return signal.welch(audio.numpy(), RATE_HZ, nperseg=1600)[1][frequency_hz // 10]

    planted = SPEECH + 0.03 * tone(frequency_hz)
    assert level(load_attack(name)(planted)) < 0.1 * level(planted)


def test_opus_replaces_a_faint_hiss_with_its_own():
    high_pass = signal.butter(8, 5_000, "highpass", fs=RATE_HZ, output="sos")
    planted = torch.from_numpy(signal.sosfilt(high_pass, 2e-3 * torch.randn(len(SPEECH)).numpy())).float()
    attack = load_attack("opus")
    surviving_share = (attack(SPEECH + planted) - attack(SPEECH)) @ planted / (planted @ planted)
    assert surviving_share < 0.5


def test_quantisation_removes_noise_under_its_step():
    attack, planted = load_attack("quantise_4bit"), 1e-3 * torch.randn(len(SPEECH))
    planted[SPEECH.argmax()] = planted[SPEECH.argmin()] = 0  # these two set the step
    attacked = attack(SPEECH + planted)
    assert len(attacked.unique()) <= 16
    assert (attacked == attack(SPEECH)).float().mean() > 0.97


def test_lpc_removes_fine_structure_and_keeps_the_resonance():
    def vowel(pitch_hz):
        pulses = (np.arange(RATE_HZ) % (RATE_HZ // pitch_hz) == 0).astype(float)
        return torch.from_numpy(signal.lfilter([0.05], signal.iirpeak(700, 8, RATE_HZ)[1], pulses)).float()

    def periodicity(audio, lag):
        return float(audio[lag:] @ audio[:-lag] / (audio @ audio))

    planted = vowel(125)
    attacked = load_attack("lpc_10")(planted)
    assert periodicity(planted, 128) > 0.9 > 0.6 > periodicity(attacked, 128)
    frequencies_hz, power = signal.welch(attacked.numpy(), RATE_HZ)
    assert frequencies_hz[power.argmax()] == pytest.approx(700, abs=100)


def test_reequalising_removes_a_fixed_equaliser():
    attack = Reequaliser(pauses=False)
    planted = equalised(6 * torch.sin(torch.arange(257) / 8)[:, None])
    assert spectral_distance_db(attack(planted), attack(SPEECH)) < 0.3 * spectral_distance_db(planted, SPEECH)


def test_reequalising_steadies_fluttering_gains():
    attack, frames = Reequaliser(), torch.arange(spectrum(SPEECH).shape[1])
    planted = equalised(4 * torch.sin(torch.arange(257) / 4)[:, None] * torch.sin(frames * torch.pi / 3))
    assert spectral_distance_db(attack(planted), attack(SPEECH)) < 0.8 * spectral_distance_db(planted, SPEECH)


@pytest.mark.parametrize(
    "settings",
    [{"name": "live", "strength_db": 10, "jitter": 0.1}, {"name": "paper", "width": 2, "window_s": 0.1}],
)
def test_inversion_restores_16_bit_speech_and_the_seed_helps(make_profile, settings):
    profile, speech = make_profile(**settings), 0.5 * SPEECH
    unrounded = protection_by(profile)(speech, 7)
    assert snr_db(speech, load_attack("inversion_with_seed").knowing(profile, 7)(unrounded)) > 60
    # The predictor hears the rounding errors too, so they cost more than their own size.
    protected = as_pcm16(unrounded)
    with_seed, without = (
        snr_db(speech, load_attack(name).knowing(profile, 7)(protected))
        for name in ("inversion_with_seed", "inversion")
    )
    assert with_seed > 30
    assert with_seed > without > snr_db(speech, protected) + 10
    assert profile.settings.jitter > 0


def test_the_bench_leaks_the_profile_and_the_seed_of_the_clip(make_profile):
    class Unfitted(Defence):
        name = "unfitted"

        def prepare(self, recordings, seed):
            return protection_by(make_profile(strength_db=3.0))

    bench, attack = Bench(CORPUS, verifier=None, speakers=1, clips=1), load_attack("inversion_with_seed")
    speech = bench.clips[0].load()
    (restored,), (untouched,) = (bench.clones(None, defence, attack) for defence in (Unfitted(), Raw()))
    assert snr_db(speech, restored) > 40 > snr_db(speech, bench.protected(bench.clips[0], Unfitted()))
    assert torch.equal(untouched, as_pcm16(speech))
