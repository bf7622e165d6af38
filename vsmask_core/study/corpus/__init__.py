"""Speech corpora by name, as clips with a speaker and a role. Each layout has a reader of its own."""

from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.study.corpus.clips import Clip, Corpus
from vsmask_core.study.corpus.demo import demo_voices
from vsmask_core.study.corpus.download import download as downloaded
from vsmask_core.study.corpus.folder import speaker_folders
from vsmask_core.study.corpus.librispeech import librispeech
from vsmask_core.study.corpus.vctk import vctk

__all__ = ["NAMES", "Clip", "Corpus", "demo_voices", "librispeech", "load_corpus", "speaker_folders", "vctk"]

NAMES = ("demo", "librispeech", "vctk", "folder")


def load_corpus(name: str, root: Path | None = None) -> Corpus:
    """The corpus in `root`. Without one, LibriSpeech's test-clean or VCTK 0.92 is downloaded and cached."""
    root = Path(root).expanduser() if root else None
    match name:
        case "demo":
            if root:
                raise VSMaskError(
                    f"The demo corpus takes no folder. To use {root}, name its corpus, or 'folder'."
                )
            return demo_voices()
        case "librispeech":
            return librispeech(root or downloaded("test-clean"))
        case "vctk":
            return vctk(root or downloaded("vctk"))
        case "folder":
            if not root:
                raise VSMaskError(
                    "The folder corpus needs a path. Give a folder with a sub-folder per speaker."
                )
            return speaker_folders(root)
        case _:
            raise VSMaskError(f"There is no corpus {name!r}. Choose from: {', '.join(NAMES)}.")
