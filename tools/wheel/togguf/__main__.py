"""Runs the program as `python -m togguf`, for a Python whose scripts are not on PATH."""

import os
import subprocess
import sys
from importlib.metadata import files

program = next(f.locate() for f in files("togguf") or [] if f.name in ("togguf", "togguf.exe"))
command = [str(program), *sys.argv[1:]]
if os.name == "nt":  # where exec would return to the shell before the program ends
    sys.exit(subprocess.call(command))
os.execv(program, command)
