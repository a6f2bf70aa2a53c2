"""Freezes a fork of an interpreter that has imported some modules. It runs as a job, on that same interpreter.

Usage: PYTHON -I freezer CWD MODULES [UNSEEN...] -- PYTHON [OPTION...]

UNSEEN are the paths at which a job has mounts that this helper has not. It writes the dump to ~/dump. A failure ends
with one line on stderr. Exit status 3 means that a module is at fault, and the request is refused. After any other,
the request runs cold, and after 4 another try would end the same way.
"""

import sys

if sys.implementation.name != "cpython" or sys.hexversion < 0x03090000:
    print("it needs CPython 3.9 or newer", file=sys.stderr)
    sys.exit(4)

from failures import ColdError, RefusedError
from freezing import freeze

divider = sys.argv.index("--")
try:
    freeze(cwd=sys.argv[1], modules=sys.argv[2], unseen=sys.argv[3:divider], words=sys.argv[divider + 1 :])
except (RefusedError, ColdError) as error:
    print(f"\n{error}", file=sys.stderr)  # The modules may have left a line unfinished.
    sys.exit(3 if isinstance(error, RefusedError) else 4)
