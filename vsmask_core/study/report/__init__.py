"""Assembling the experiments' sections into the report of a results folder."""
