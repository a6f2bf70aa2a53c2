"""Freezes a fork of an interpreter that has imported some modules. It runs as a job, on that same interpreter.

Usage: PYTHON -I freezer CWD MODULES PYTHON [OPTION...]

It writes the image to ~/image. A failure ends with one line on stderr. Exit status 3 means that a module is at fault,
and the request is refused. After any other, the request runs cold.
"""

import sys

if sys.implementation.name != "cpython" or sys.hexversion < 0x03090000:
    sys.exit("it needs CPython 3.9 or newer")

from freezing import RefusedError, freeze

try:
    freeze(cwd=sys.argv[1], modules=sys.argv[2], interpreter=sys.argv[3:])
except RefusedError as error:
    print(error, file=sys.stderr)
    sys.exit(3)
