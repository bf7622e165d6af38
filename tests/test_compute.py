import pytest
import torch

from vsmask_core import compute
from vsmask_core.cli import main
from vsmask_core.errors import VSMaskError

OLD_CARD = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def card(monkeypatch):
    """Makes torch see a card, whose work is done on the CPU unless it is given an error to raise."""
    ones = torch.ones

    def plug_in(error=None):
        def make(*shape, device):
            if error and device != "cpu":
                raise RuntimeError(f"{error}\nFor debugging, consider this.")
            return ones(*shape)

        monkeypatch.setattr(torch, "ones", make)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("VSMASK_DEVICE", "")
    monkeypatch.setattr(compute, "_fault", compute._fault.__wrapped__)
    compute._best_device.cache_clear()
    yield plug_in
    compute._best_device.cache_clear()


def test_a_card_that_works_is_used_unless_the_cpu_is_named(card, monkeypatch):
    card()
    assert compute.default_device().type == "cuda"
    monkeypatch.setenv("VSMASK_DEVICE", "cpu")
    assert compute.default_device().type == "cpu"


def test_a_card_that_fails_gives_way_to_the_cpu_with_one_note(card, caplog):
    card(OLD_CARD)
    assert {compute.default_device().type for _ in range(2)} == {"cpu"}
    assert caplog.messages == [f"The GPU cannot be used ({OLD_CARD}), so this runs on the CPU."]


@pytest.mark.parametrize(("name", "message"), [("cuda:1", "no kernel image"), ("gpu", "no device 'gpu'")])
def test_a_named_device_that_fails_is_an_error(card, name, message):
    card(OLD_CARD)
    assert main(["fit", "absent.wav", "-o", ".", "--device", name]) == 1
    with pytest.raises(VSMaskError, match=message):
        compute.default_device()
