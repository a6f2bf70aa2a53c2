import os
import re
import subprocess

from support import PROGRAM, ROOT


def test_the_tutorials_commands_print_what_it_shows():
    sessions = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    steps = [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", "".join(sessions))[1:]]
    script = "".join(f"{command}\nprintf '\\0'\n" for command, _ in steps)
    environment = os.environ | {"PATH": f"{PROGRAM.parent}:/usr/bin:/bin"}
    printed = subprocess.check_output(["bash", "-c", script], stderr=subprocess.STDOUT, text=True, env=environment)
    assert len(steps) > 20
    for (command, shown), output in zip(steps, printed.split("\0")[:-1], strict=True):
        assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), output), (command, output)


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    readme, pages = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
    for page in [readme, *pages]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme.read_text()] == []
