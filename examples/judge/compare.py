"""The checker of a problem that has none of its own: the output must have the answer's words."""

import sys
from pathlib import Path

sys.exit(42 if sys.stdin.buffer.read().split() == Path("answer").read_bytes().split() else 43)
