from .check import JUDGE as JUDGE
from .decoys import decoy_voices as decoy_voices
from .fitting import fit_profile as fit_profile
from .fitting import join_speech as join_speech
from .objective import Objective as Objective
