"""What the parsers of all sub-commands share."""

import argparse
from collections.abc import Callable
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
#: Runs a sub-command, and may return its exit status.
Handler = Callable[[argparse.Namespace], int | None]


def add_command(commands: Commands, name: str, handler: Handler, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(handler=handler)
    return parser


def at_least(minimum: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"give a whole number from {minimum} up, not {text}")
        return int(text)

    return whole_number
