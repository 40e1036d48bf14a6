"""Starts the command line that the wheel holds."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

from portafilter._capi import LIBRARIES


def _nvidia_folders() -> list[str]:
    """Where NVIDIA's wheels keep cuDNN and what it needs."""
    package = importlib.util.find_spec("nvidia")
    roots = (package and package.submodule_search_locations) or ()
    return [
        str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))
    ]


def main() -> None:
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *_nvidia_folders()]
    search = {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(
        LIBRARIES / "portafilter", ["portafilter", *sys.argv[1:]], os.environ | search
    )


if __name__ == "__main__":
    main()
