"""Python imports this at the end of its start, just before it runs its program. So a fork that is made then goes on
to run a job's program by Python's own means, with no frame of Entomb's beneath it."""

import sys

started_with = set(sys.modules) - {__name__}

# The recorder comes first, since the hook's own imports are to be hidden from a job too.
recorder = __import__("entomb_recorder").Recorder(started_with)
__import__("entomb_template").preload(recorder)

if "sitecustomize" not in sys.modules:
    raise ImportError(name="sitecustomize")  # The installation has none of its own, which site.py accepts in silence.
