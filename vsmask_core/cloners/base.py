"""The interface that every cloner shares."""

from torch import Tensor

from vsmask_core.parts import Part
from vsmask_core.speakers.base import SpeakerEncoder


class Cloner(Part):
    """The attacker's synthesizer. A subclass writes `clone`."""

    #: Whether it speaks from the text, and so cannot work on a corpus without transcripts.
    needs_text = False
    #: The encoder through which it hears the reference, if it has one. A defence can be fitted against it.
    encoder: SpeakerEncoder | None = None
    #: The names of the encoders it was trained with. A verifier among them makes a trial white-box.
    surrogates: tuple[str, ...] = ()

    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        """Say `text`, which `source` says too, in the voice of `reference`.

        All audio is 16 kHz mono, (samples,). A converter uses `source`; text-to-speech uses `text`.
        """
        raise NotImplementedError
