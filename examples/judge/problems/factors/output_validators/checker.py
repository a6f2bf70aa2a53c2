import sys
from pathlib import Path

number = int(Path(sys.argv[1]).read_text())
try:
    a, b = map(int, sys.stdin.buffer.read().split())
except ValueError:
    sys.exit(43)
sys.exit(42 if min(a, b) > 1 and a * b == number else 43)
