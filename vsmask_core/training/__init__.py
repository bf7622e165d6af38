"""Fitting a profile to one speaker, and checking it."""
