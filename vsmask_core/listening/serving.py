"""Serving the study. The store has the answers and each page its place, so a restart loses nothing."""

import asyncio
import base64
import json
import logging
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from tornado.web import Application, HTTPError, RequestHandler

from vsmask_core.errors import VSMaskError
from vsmask_core.listening.links import links, new_token, store_token, stored_token
from vsmask_core.listening.sitting import LONGEST_COMMENT, Place, Sitting
from vsmask_core.listening.stimuli import check_sounds
from vsmask_core.listening.wording import TITLE, WRONG_LINK

LARGEST_REQUEST_BYTES = 1 << 16
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; frame-ancestors 'none'",
    # The page's address holds the token.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
ASSETS = {"page.js": "text/javascript; charset=utf-8", "page.css": "text/css; charset=utf-8"}
HEAD = f"""<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1"><title>{TITLE}</title>
<link rel="stylesheet" href="page.css">
"""


class Handler(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)


class Asset(Handler):
    def get(self, name: str) -> None:
        self.set_header("Content-Type", ASSETS[name])
        self.finish(Path(__file__).with_name(name).read_bytes())


class Page(Handler):
    def prepare(self) -> None:
        given = self.request.query_arguments.get("token", [b""])[0]
        if self.request.path != "/" or not secrets.compare_digest(given, self.settings["token"].encode()):
            self.set_status(403)
            self.finish(f"{HEAD}<main><h1>{TITLE}</h1><p>{WRONG_LINK}</p></main>")

    def get(self) -> None:
        facts = f'data-study="{self.settings["study"]}" data-longest-comment="{LONGEST_COMMENT}"'
        self.finish(
            f'{HEAD}<main {facts}><p class="status" role="status">Loading…</p></main>'
            '<script type="module" src="page.js"></script>'
        )

    def post(self) -> None:
        try:
            request = json.loads(self.request.body)
            message, place = dict(request["message"]), Place(**request["place"])
        except (ValueError, KeyError, TypeError) as error:
            raise HTTPError(400) from error
        try:
            sitting = Sitting(self.settings["folder"], self.settings["contact"], place)
            screen = asdict(sitting.handle(message))
        except VSMaskError as error:
            # It names the organiser's files, which are none of a listener's business.
            logging.getLogger(__name__).error("%s", error)
            raise HTTPError(500) from error
        wavs = {label: base64.b64encode(wav).decode() for label, wav in screen["wavs"].items()}
        self.finish(screen | {"wavs": wavs, "place": asdict(sitting.place)})


def serve(
    folder: Path, host: str, port: int, contact: str, new_link: bool, announce: Callable[[list[str]], None]
) -> None:
    """Give `announce` the listeners' links once they work, and serve until interrupted."""
    study = Sitting(folder).study
    check_sounds(folder, study)
    token = new_token() if new_link else stored_token(folder) or new_token()
    addresses = links(host, port, token)
    application = Application(
        [(f"/({'|'.join(map(re.escape, ASSETS))})", Asset), (".*", Page)],
        folder=folder,
        study=study.id,
        contact=contact,
        token=token,
        log_function=lambda _request: None,  # listeners are promised that no address or time is kept
    )

    async def run() -> None:
        try:
            application.listen(port, host, max_body_size=LARGEST_REQUEST_BYTES)
        except OSError as error:
            raise VSMaskError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
            ) from error
        # Only now, so that a start that fails leaves the old link as it was.
        store_token(folder, token)
        announce(addresses)
        await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(run())
