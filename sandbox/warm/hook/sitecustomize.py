"""Python imports this at the end of its start, just before it runs its program. So a fork that is made here goes on
to run a job's program by Python's own means, with no frame of Entomb's beneath it."""

import sys

import entomb_template

entomb_template.preload_and_fork()

if "sitecustomize" not in sys.modules:
    raise ImportError(name="sitecustomize")  # The installation has none of its own, which site.py accepts in silence.
