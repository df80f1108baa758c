"""The `axloom` command."""

import signal
import sys
from pathlib import Path

from . import _native


def main() -> int:
    # The command ends by the signal itself, once it has removed its unfinished files.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command_line(["axloom", *sys.argv[1:]], Path(__file__).parent)


if __name__ == "__main__":
    sys.exit(main())
