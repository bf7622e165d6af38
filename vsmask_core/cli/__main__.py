"""`python -m vsmask_core.cli`, for where the `vsmask` command is not on the path."""

from vsmask_core.cli import run

run()
