"""The `gridwave` command of an installed package. It lies outside that, to start without NumPy."""

import os
import sys


def main() -> None:
    """Hands the process over to the tool."""
    tool = os.path.join(os.path.dirname(__file__), "gridwave", "gridwave")
    try:
        if sys.platform == "win32":  # whose exec returns to the shell at once
            import signal
            import subprocess

            signal.signal(signal.SIGINT, lambda *_: None)  # the tool hears Ctrl-C itself
            sys.exit(subprocess.call([tool + ".exe", *sys.argv[1:]]))
        os.execv(tool, ["gridwave", *sys.argv[1:]])
    except FileNotFoundError:
        sys.exit("gridwave: this package was built without the command-line tool")
