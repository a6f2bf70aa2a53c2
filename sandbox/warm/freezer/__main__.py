"""Freezes a fork of an interpreter that has imported some modules. It runs as a job, on that same interpreter.

Usage: PYTHON -I freezer CWD MODULES [UNSEEN...] -- PYTHON [OPTION...]

UNSEEN are the paths at which a job has mounts that this helper has not. It writes the dump to ~/dump, and
prints nothing unless it fails. Then it answers as sandbox/helper/answer.hpp describes, with an error and an outcome:
"refused" if a module is at fault, or "cold" if the request can run, but another try would end the same way.
"""

import sys

from failures import ColdError, RefusedError, fail

if sys.implementation.name != "cpython" or sys.hexversion < 0x03090000:
    fail("cold", "it needs CPython 3.9 or newer")

from freezing import freeze

divider = sys.argv.index("--")
try:
    freeze(cwd=sys.argv[1], modules=sys.argv[2], unseen=sys.argv[3:divider], words=sys.argv[divider + 1 :])
except RefusedError as error:
    fail("refused", str(error))
except ColdError as error:
    fail("cold", str(error))
