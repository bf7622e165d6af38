"""Serving the page through Voilà, which passes widget messages to a kernel and refuses code."""

import hashlib
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import nbformat
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_server.auth.identity import IdentityProvider
from tornado.ioloop import IOLoop
from tornado.web import RequestHandler
from traitlets.config import Config
from voila.app import Voila

from vsmask_core.errors import VSMaskError
from vsmask_core.listening.links import links, new_token, store_token, stored_token
from vsmask_core.listening.stimuli import check_sounds, load_study
from vsmask_core.listening.store import Store
from vsmask_core.listening.wording import TITLE, WRONG_LINK

ABANDONED_AFTER_S = 600
# A class opens the link all at once, and then its kernels share the processor while they start.
KERNEL_START_S = 600
# Voilà's template links to a CDN, which would learn each listener's address and stall a closed network.
CONTENT_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'none'"
WRONG_LINK_PAGE = f"""<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1"><title>{TITLE}</title>
<style>{Path(__file__).with_name("page.css").read_text("utf-8")}</style>
<main class="vsmask-study"><h1>{TITLE}</h1><p>{WRONG_LINK}</p></main>"""


class ThisPython(KernelSpecManager):
    """Whatever kernels are installed, listeners get this environment, and share no history file."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        return KernelSpec(**get_kernel_dict(extra_arguments=["--HistoryManager.enabled=False"]))


class WrongLink(RequestHandler):
    def get(self) -> None:
        self.set_status(403)
        self.finish(WRONG_LINK_PAGE)


class LinkOnly(IdentityProvider):
    """The link is the one way in, so the study's own page stands in place of Jupyter's login form."""

    def get_handlers(self) -> list[tuple[str, object]]:
        return [("/login", WrongLink)]


def _set_xsrf_cookie(request: RequestHandler, **_notebook: object) -> None:
    """Without it, a closing page is refused when it asks to stop its kernel."""
    _ = request.xsrf_token


def _write_notebook(path: Path, folder: Path, contact: str) -> None:
    source = f"from vsmask_core.listening.page import StudyPage\nStudyPage({str(folder)!r}, {contact!r})"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"title": TITLE, "kernelspec": kernel}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)], metadata=metadata), path
    )


def serve(
    folder: Path, host: str, port: int, contact: str, new_link: bool, announce: Callable[[list[str]], None]
) -> None:
    """Give `announce` the listeners' links once they work, and serve until interrupted."""
    study = load_study(folder)
    check_sounds(folder, study)
    Store(folder, study.id)
    token = new_token() if new_link else stored_token(folder) or new_token()
    addresses = links(host, port, token)

    def opened() -> None:
        # Only now, so that a start that fails leaves the old link as it was.
        store_token(folder, token)
        announce(addresses)

    config = Config(
        {
            "MappingKernelManager": {"cull_idle_timeout": ABANDONED_AFTER_S},
            "VoilaExecutor": {"startup_timeout": KERNEL_START_S},
            "VoilaConfiguration": {
                "file_allowlist": [],
                "allow_template_override": "NO",
                "allow_theme_override": "NO",
                "attempt_fix_notebook": False,
                "prelaunch_hook": _set_xsrf_cookie,
                "kernel_spec_manager_class": ThisPython,
            },
        }
    )
    # Voilà can serve files from beside its notebook, so the notebook lies far from the key and the answers.
    with tempfile.TemporaryDirectory(prefix="vsmask-listen-") as root:
        notebook = Path(root) / "study.ipynb"
        _write_notebook(notebook, folder.resolve(), contact)
        server = Voila(
            config=config,
            config_file_paths=[],  # a voila.json must not loosen any of this
            notebook_path=str(notebook),
            connection_dir_root=root,
            ip=host,
            port=port,
            port_retries=0,  # browsers remember a listener by host and port
            token=token,
            # A browser's cookie then lasts exactly as long as the link does.
            cookie_secret=hashlib.sha256(token.encode()).digest(),
            identity_provider_class=LinkOnly,
            open_browser=False,
            log_level=logging.WARNING,
            tornado_settings={"headers": {"Content-Security-Policy": CONTENT_POLICY}},
        )
        server.initialize([])
        # The loop starts once the port is open.
        IOLoop.current().add_callback(opened)
        try:
            server.start()
        except SystemExit:
            raise VSMaskError(f"Cannot listen on port {port}. Choose another with --port.") from None
