"""Runs the named modules of CPython's own regression tests, and prints how each test has ended."""

import io
import sys
import unittest

suite = unittest.defaultTestLoader.loadTestsFromNames([f"test.{name}" for name in sys.argv[1:]])
result = unittest.TextTestRunner(io.StringIO(), buffer=True).run(suite)
print("ran", result.testsRun)
for outcome in "failures", "errors", "skipped":
    for test, details in getattr(result, outcome):
        print(outcome, test.id(), details.strip().rpartition("\n")[2].partition(":")[0])
