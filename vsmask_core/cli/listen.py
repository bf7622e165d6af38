"""`vsmask listen`. Each command imports its own machinery, so that `--help` answers at once."""

import argparse
import sys
from pathlib import Path

from vsmask_core.cli.arguments import Commands, Handler, add_command
from vsmask_core.errors import VSMaskError
from vsmask_core.listening.wording import DEFAULT_CONTACT

LOOPBACK = "127.0.0.1"
STALE_COPIES = "Replace any exports that hold them, and run the analysis again."


def _serve(args: argparse.Namespace) -> None:
    if not 0 < args.port < 65_536:
        raise VSMaskError(f"There is no port {args.port}. Give one from 1 to 65535.")
    import segno

    from vsmask_core.listening.serving import serve

    def announce(links: list[str]) -> None:
        which = "the link" if len(links) == 1 else "the link that is in their network"
        print(f"Give listeners {which}, with its token. Ctrl-C stops the server.", file=sys.stderr)
        for link in links:
            print(link, flush=True)
            if args.host != LOOPBACK:
                segno.make_qr(link).terminal(sys.stderr, compact=True)

    serve(args.folder, args.host, args.port, args.contact, args.new_link, announce)


def _export(args: argparse.Namespace) -> None:
    if args.output.suffix.lower() != ".csv":
        raise VSMaskError(f"{args.output} does not end in .csv. Name a file such as answers.csv.")
    if args.output.exists() and not args.overwrite:
        raise VSMaskError(f"{args.output} exists. Choose another output, or pass --overwrite.")
    from vsmask_core.listening.sheets import export_sheet

    print(f"Answers written to {args.output}: {export_sheet(args.folder, args.output)}")


def _import(args: argparse.Namespace) -> None:
    from vsmask_core.listening.sheets import import_sheets

    changes = import_sheets(args.folder, args.files)
    print(f"New answers: {changes.new_answers}")
    if changes.new_withdrawals:
        print(
            f"New withdrawals: {changes.new_withdrawals}. "
            f"Answers deleted: {changes.deleted_answers}. {STALE_COPIES}"
        )


def _withdraw(args: argparse.Namespace) -> None:
    from vsmask_core.listening.stimuli import load_study
    from vsmask_core.listening.store import Responses, Store

    store, listener = (
        Store(args.folder, load_study(args.folder).id),
        "".join(" ".join(args.code).lower().split()),
    )
    if store.read(listener) is None:
        raise VSMaskError(f"No listener in {args.folder} has the code {listener}. Check it for a slip.")
    changes = store.add({listener: Responses(withdrawn=True)})
    print(f"Answers deleted: {changes.deleted_answers}. {STALE_COPIES}")


def add_listen_commands(commands: Commands) -> None:
    about = "Run the listening study that notebook 13 builds."
    actions = commands.add_parser("listen", help=about, description=about).add_subparsers(
        required=True, metavar="ACTION"
    )

    def action(name: str, handler: Handler, summary: str) -> argparse.ArgumentParser:
        parser = add_command(actions, name, handler, summary)
        parser.add_argument("folder", type=Path, metavar="STUDY", help="a run's `listening` folder")
        return parser

    serve = action("serve", _serve, "Serve the study to browsers, behind a token.")
    serve.add_argument("--host", default=LOOPBACK, help="0.0.0.0 for other machines; default: %(default)s")
    serve.add_argument("--port", type=int, default=8866, help="default: %(default)s")
    serve.add_argument(
        "--contact", default=DEFAULT_CONTACT, metavar="TEXT", help="who the consent page names"
    )
    serve.add_argument("--new-link", action="store_true", help="make a new link, and end the old one")

    export = action("export", _export, "Write the answers as CSV.")
    export.add_argument("output", type=Path, metavar="CSV")
    export.add_argument("--overwrite", action="store_true", help="replace an existing output")

    merge = action("import", _import, "Merge answers that were exported from copies of the same study.")
    merge.add_argument("files", nargs="+", type=Path, metavar="CSV")

    withdraw = action("withdraw", _withdraw, "Delete one listener's answers.")
    withdraw.add_argument("code", nargs="+", metavar="CODE", help="from the foot of the listener's page")
