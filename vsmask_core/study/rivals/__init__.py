"""Other people's defences, as we reimplemented them from their published descriptions."""

from vsmask_core.study.rivals.enkidu import Enkidu
from vsmask_core.study.rivals.formant import Formant, ShiftBack
from vsmask_core.study.rivals.livemask import LiveMask

__all__ = ["RIVALS", "Enkidu", "Formant", "LiveMask", "ShiftBack"]

RIVALS = (LiveMask, Enkidu, Formant)
