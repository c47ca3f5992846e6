"""The commands that pip installs. The programs stay in the package, beside NVIDIA's wheels.

This module is outside the package, since importing that takes longer than most commands.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(program: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("hone") / program, [program, *sys.argv[1:]])


def hone() -> NoReturn:
    _become("hone")


def honed() -> NoReturn:
    _become("honed")
