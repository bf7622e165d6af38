"""The link that listeners are given: its token, and the addresses at which their devices reach it."""

import secrets
import socket
from ipaddress import ip_address
from pathlib import Path

import psutil

from vsmask_core.errors import VSMaskError
from vsmask_core.storage import atomic_path

TOKEN_NAME = "link-token.txt"
#: The hosts that stand for every address of one family.
WILDCARDS = {"": socket.AF_INET, "0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}


def new_token() -> str:
    # Not URL-safe base 64: a link that ends in a dash loses it in many a chat window.
    return secrets.token_hex(16)


def stored_token(folder: Path) -> str:
    """Empty if the study has not been served."""
    path = folder / TOKEN_NAME
    token = path.read_text("utf-8-sig", "replace").strip() if path.exists() else ""
    if path.exists() and not (token.isascii() and token.isalnum() and len(token) == len(new_token())):
        raise VSMaskError(f"{path} was edited or damaged. Pass --new-link, and hand out the new link.")
    return token


def store_token(folder: Path, token: str) -> None:
    with atomic_path(folder / TOKEN_NAME, private=True) as partial:
        partial.write_text(token + "\n", "utf-8")


def _addresses(family: socket.AddressFamily) -> list[str]:
    """This machine's address in each network that it is connected to. Phones seldom know its name."""
    connected = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = (
        ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in connected and entry.family == family
    )
    return [str(address) for address in found if not (address.is_loopback or address.is_link_local)]


def links(host: str, port: int, token: str) -> list[str]:
    names = _addresses(WILDCARDS[host]) if host in WILDCARDS else [host]
    if not names:
        raise VSMaskError("This machine is in no network. Connect it to the listeners', or leave out --host.")
    return [f"http://{f'[{name}]' if ':' in name else name}:{port}/?token={token}" for name in names]
