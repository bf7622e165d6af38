"""Cloners and defences that run elsewhere: export the clips, then score the audio that comes back."""
