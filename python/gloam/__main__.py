"""The gloam program, which comes with the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "engine/bin/gloam", ["gloam", *sys.argv[1:]])


if __name__ == "__main__":
    main()
