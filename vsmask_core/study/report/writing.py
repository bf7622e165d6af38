"""Joining the sections into `README.md` and `report.html`, with each table and figure as files of its own."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pandas as pd
from markdown_it import MarkdownIt

from vsmask_core.storage import atomic_path
from vsmask_core.study.display.pages import compact_picture, page
from vsmask_core.study.display.words import in_words
from vsmask_core.study.experiments.base import Block
from vsmask_core.study.report.overview import CLAIMS_CAPTION, claims_table, set_up, summary
from vsmask_core.study.report.sections import finished, other_figures, sections
from vsmask_core.study.running.results import (
    TITLE,
    as_csv,
    locked,
    read_record,
    require_ours,
    save_figure,
    write_text,
)

SOUNDS_DIR = Path(__file__).with_name("sounds")
SOUNDS = ("Original", "Protected", "Clone of original", "Clone of protected")
SOUNDS_CAPTION = """**This is a synthetic voice, and no part of the results.** It is protected by VSMask Live
at its default settings. The compact kNN-VC then clones each version, and says another voice's sentence."""
#: A longer table is folded away.
OPEN_ROWS = 8
_MARKDOWN = MarkdownIt("js-default")


class Piece(NamedTuple):
    markdown: str
    html: str


def sound_path(title: str) -> Path:
    return SOUNDS_DIR / f"{title.lower().replace(' ', '_')}.mp3"


def _text(folder: Path, markdown: str) -> Piece:
    """The page holds its pictures, so that it can be mailed as one file."""

    def embedded(image: re.Match[str]) -> str:
        picture = compact_picture((folder / unquote(image[1])).read_bytes())
        source = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
        return f'<figure><img src="{source}"{image[2]}></figure>'

    html = re.sub(r'<p><img src="(figures/[^"/]+\.png)"([^>]*)></p>', embedded, _MARKDOWN.render(markdown))
    if heading := _heading(markdown):
        html = html.replace("<h2>", f'<h2 id="{_anchor(heading)}">')
    return Piece(markdown, html)


def _table(folder: Path, name: str, table: pd.DataFrame) -> Piece:
    """The CSV file keeps the stored names, for programs.

    Speakers and outside systems are named by users, and a name must not turn into markup or a formula.
    """
    stored = table.fillna("").astype(str)
    write_text(folder / "tables" / f"{name}.csv", as_csv(stored))
    cells = in_words(stored)
    styled = cells.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    write_text(folder / "tables" / f"{name}.tex", styled.to_latex(hrules=True))
    escaped = cells.replace(r"([|<>\[\]*`\\])", r"\\\1", regex=True)
    piece = _text(folder, escaped.to_markdown(index=False, disable_numparse=True))
    if len(table) <= OPEN_ROWS:
        return piece
    opening = f'<details><summary>Table of {len(table)} rows (<a href="tables/{name}.csv">CSV</a>)</summary>'
    return Piece(*(f"{opening}\n\n{text}\n\n</details>" for text in piece))


def _pieces(folder: Path, blocks: Iterable[Block]) -> list[Piece]:
    """Tables and figures are written on the way."""
    pieces = []
    for block in blocks:
        if isinstance(block, str):
            pieces.append(_text(folder, block))
        elif isinstance(content := block[1], pd.DataFrame):
            pieces.append(_table(folder, block[0], content))
        else:
            save_figure(folder, block[0], content)
            pieces.append(_text(folder, f"![{content.get_suptitle()}](figures/{block[0]}.png)"))
    return pieces


def _players(folder: Path) -> Piece:
    """A code host plays no embedded audio, so the Markdown links to files."""
    links, players = [], []
    for title in SOUNDS:
        name, sound = f"figures/synthetic_{sound_path(title).name}", sound_path(title).read_bytes()
        with atomic_path(folder / name) as partial:
            partial.write_bytes(sound)
        links.append(f"- [{title}]({name})")
        source = f"data:audio/mpeg;base64,{base64.b64encode(sound).decode()}"
        players.append(f'<label>{title}<audio controls src="{source}"></audio></label>')
    return Piece("\n".join(links), f'<div class="players">{"".join(players)}</div>')


def _heading(markdown: str) -> str:
    return markdown.removeprefix("## ") if markdown.startswith("## ") else ""


def _anchor(heading: str) -> str:
    """As code hosts make it."""
    return re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))


def _joined(pieces: Iterable[Piece]) -> Piece:
    return Piece(*map("\n\n".join, zip(Piece("", ""), *pieces, strict=True)))


def write_report(folder: Path) -> Path:
    """Write the report and redraw its figures, for the experiments that the folder holds."""
    read_record(folder)
    require_ours(folder)
    with locked(folder):
        shown, claims = finished(folder), claims_table(folder, read_record(folder))
        top = _pieces(folder, summary(shown, claims))
        body = [*_pieces(folder, ["## How it sounds", SOUNDS_CAPTION]), _players(folder)]
        body += _pieces(folder, [*set_up(shown), "## The paper's claims", CLAIMS_CAPTION, ("claims", claims)])
        body += _pieces(folder, sections(folder, shown))
        body += _pieces(folder, other_figures(folder, _joined(top + body).markdown))
        links = [
            f"[{heading}](#{_anchor(heading)})" for piece in body if (heading := _heading(piece.markdown))
        ]
        contents = _text(folder, f"**Contents:** {' · '.join(links)}")
        write_text(folder / "README.md", f"# {TITLE}{_joined([*top, contents, *body]).markdown}\n")
        html = f"<header><h1>{TITLE}</h1>{_joined(top).html}</header><nav>{contents.html}</nav>"
        write_text(
            folder / "report.html", page("VSMask: results", f"{html}<main>{_joined(body).html}</main>")
        )
    return folder / "README.md"
