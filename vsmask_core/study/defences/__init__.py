"""Defences behind one interface: VSMask, and the baselines that it has to beat."""

from vsmask_core.study.defences.base import Defence, Protection, Raw
from vsmask_core.study.defences.unaimed import Noise, RandomFilter
from vsmask_core.study.defences.vsmask import VSMask, protection_by

__all__ = ["Defence", "Noise", "Protection", "RandomFilter", "Raw", "VSMask", "protection_by"]
