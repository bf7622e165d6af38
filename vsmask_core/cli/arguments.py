"""What the parsers of all sub-commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

EXIT_NOT_PROTECTED = 3

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]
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


_SHARED: dict[str, dict[str, Any]] = {
    "--allow-failed": {"action": "store_true", "help": "use a profile that failed its check"},
    "--device": {
        "metavar": "NAME",
        "help": "cpu, cuda or cuda:N; default: a GPU that works, or else the CPU",
    },
    "--profile": {"required": True, "type": Path, "help": "from `vsmask fit`"},
    "--seed": {"type": at_least(0), "metavar": "N", "help": "makes the result repeatable"},
    "--overwrite": {"action": "store_true", "help": "replace an existing output"},
}


def add_shared(parser: argparse.ArgumentParser, *options: str, **changes: Any) -> None:
    """Add options that mean the same to several commands, with `changes` to their `add_argument` keywords."""
    for option in options:
        parser.add_argument(option, **_SHARED[option] | changes)
