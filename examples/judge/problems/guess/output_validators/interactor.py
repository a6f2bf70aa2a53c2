import contextlib
import os
import sys
from pathlib import Path

secret = int(Path(sys.argv[1]).read_text())
# A submission may print anything, or be gone.
with contextlib.suppress(ValueError, BrokenPipeError):
    for _ in range(10):
        guess = int(sys.stdin.buffer.readline(100))
        os.write(1, b"correct\n" if guess == secret else b"higher\n" if guess < secret else b"lower\n")
        if guess == secret:
            sys.exit(42)
sys.exit(43)
