import re
import sys

from support import ROOT


def test_the_manuals_example_keeps_a_shell_session_over_a_forwarded_port(python):
    [example] = re.findall(r"(?s)## SWE-ReX.*?```python\n(.*?)```", (ROOT / "docs/agents.md").read_text())
    # This virtualenv takes the place of an image that has swe-rex.
    fields = f"mounts={sorted({sys.prefix, sys.base_prefix})}, env={{'PATH': '{sys.prefix}/bin:/usr/bin:/bin'}}"
    process = python("-c", example.replace('image="task"', fields))
    assert process.communicate()[0].split()[-1:] == ["/tmp"]
    assert process.returncode == 0
