"""How a program, which is a file or a folder, is built and run."""

from dataclasses import dataclass
from pathlib import Path

from package import JudgeError

JDK = Path("/usr/bin/java").resolve().parents[1]


@dataclass(frozen=True)
class Recipe:
    build: list[str]
    keep: str  # A glob of what the build leaves to run.
    run: list[str]
    preload: tuple[Path, ...] = ()


def files_of(program: Path) -> list[Path]:
    return sorted(path for path in program.iterdir() if path.is_file()) if program.is_dir() else [program]


def recipe_for(program: Path) -> Recipe:
    def sources(*suffixes: str) -> list[str]:
        return [f"./{path.name}" for path in files_of(program) if path.suffix in suffixes]

    if files := sources(".cpp", ".cc"):
        return Recipe(["g++", "-O2", "-o", "main", *files], "main", ["./main"])
    if files := sources(".c"):
        return Recipe(["gcc", "-O2", "-o", "main", *files, "-lm"], "main", ["./main"])
    if files := sources(".py"):
        entry = files[0] if len(files) == 1 else "main.py"
        return Recipe(["python3", "-m", "py_compile", *files], "*.py", ["python3", entry])
    if files := sources(".java"):
        # A single file's class has the file's name, or else is Main.
        start = 'if [ -e "$0.class" ]; then set -- "$@" "$0"; else set -- "$@" Main; fi; exec "$@"'
        java = ["java", "-XX:+UseSerialGC", "-XX:MaxRAMPercentage=75"]
        run = ["sh", "-c", start, program.stem, *java]
        return Recipe(["javac", *files], "*.class", run, (JDK / "lib/modules", JDK / "lib/server"))
    raise JudgeError(f"{str(program)!r} is not in C, C++, Java or Python")
