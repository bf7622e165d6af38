"""Download and unpack speech corpora. Run it again to resume.

python -m data_scripts.download test-clean vctk
"""

import argparse
import sys
from pathlib import Path

from vsmask_core.errors import VSMaskError
from vsmask_core.study.corpus.download import ARCHIVES, download


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archives", nargs="+", choices=ARCHIVES, metavar="ARCHIVE", help=", ".join(ARCHIVES))
    parser.add_argument("--into", type=Path, help="default: the cache, where the study looks for them")
    arguments = parser.parse_args(argv)
    try:
        for name in arguments.archives:
            print(f"{name} is in {download(name, arguments.into)}")
    except (VSMaskError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to resume.")


if __name__ == "__main__":
    main()
