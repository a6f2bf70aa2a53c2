"""Guesses from a job's text whether it changes what an import depends on, and errs towards yes.

A native library cannot be imported a second time, so such a job must start cold before it has done anything.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Iterator

MOST_ENTRIES, MOST_BYTES = 4096, 1 << 20  # Of the program's folder, and of the Python files there.
END_OF_ARCHIVE = b"PK\x05\x06"
SIGNS = (b"putenv", b"sys.modules", b"meta_path", b"setattr(", b"delattr(", b"__builtins__", b"redirect_std")
SIGNS_OF_MOCKS = (b"patch(", b"patch.", b"patch_all", b"load_dotenv")
SIGNS_OF_STRICT_WARNINGS = (b"filter('error", b'filter("error', b"warnings('error", b'warnings("error')
CHANGES_OF_VARIABLES = (b"=", b"setdefault", b"update", b"pop", b"clear")
BETWEEN_NAMES = bytes.maketrans(b";:,()[]{}", b"         ")
COMPARISONS = (b"==", b"!=", b"<=", b">=")
INNOCENT_WORDS = (b"dispatch", b"environment", b"important")  # Each has a sign within it.
KEYWORDS_BEFORE_COLON = (b"else", b"try", b"except", b"finally")


def without_comment(line: bytes) -> bytes:
    """It keeps what could be part of a string."""
    code, _, comment = line.partition(b"#")
    return line if b"'" in code or b'"' in code or b"'''" in comment or b'"""' in comment else code


def without_false_signs(text: bytes) -> bytes:
    if b"#" in text:
        text = b"\n".join(map(without_comment, text.splitlines()))
    for word in INNOCENT_WORDS:
        text = text.replace(word, word.upper())
    for comparison in COMPARISONS:
        text = text.replace(comparison, b" is ")
    return text


def ends_with_annotation(code: bytes, is_in_parentheses: bool) -> bool:
    """As `def f(x: np.ndarray` does, unlike `if x: os.getcwd`."""
    name = code.rpartition(b":")[0]
    if is_in_parentheses:
        name = name.replace(b"(", b",").rpartition(b",")[2]
    return os.fsdecode(name.strip()).isidentifier() and name.strip() not in KEYWORDS_BEFORE_COLON


def assigned_names(line: bytes) -> Iterator[bytes]:
    depth = 0
    for before in line.split(b"=")[:-1]:
        depth += before.count(b"(") - before.count(b")")
        is_item = before.rstrip().endswith(b"]") and not before.lstrip().startswith(b"[")
        if not is_item and not ends_with_annotation(before, depth > 0):
            yield from before.rstrip(b"+-*/|& ").translate(BETWEEN_NAMES).split()[-1:]


def sets_variable(text: bytes) -> bool:
    uses = [rest.partition(b"\n")[0] for rest in text.split(b"environ")[1:]]
    return any(change in use for use in uses for change in CHANGES_OF_VARIABLES)


def sets_imported_attribute(text: bytes) -> bool:
    """As in `os.getcwd = None` or `del os.getcwd`."""
    lines = text.replace(b";", b"\n").splitlines()
    statements = [line.translate(BETWEEN_NAMES).split() for line in lines]
    imported = {word.partition(b".")[0] for words in statements if b"import" in words for word in words}
    targets = [word for words in statements if b"del" in words for word in words]
    targets += [name for line in lines if b"." in line for name in assigned_names(line)]
    return any(b"." in target and target.partition(b".")[0] in imported for target in targets)


def changes_something(text: bytes) -> bool:
    signs = SIGNS + SIGNS_OF_MOCKS + SIGNS_OF_STRICT_WARNINGS
    return any(sign in text for sign in signs) or sets_variable(text) or sets_imported_attribute(text)


def before_last_import(text: bytes) -> bytes:
    """An import that is indented, or that a function makes, could come at any time."""
    lines = [line for line in text.splitlines() if b"import" in line]
    if any(line[:1].isspace() or b"import_" in line or b":" in line.partition(b"import")[0] for line in lines):
        return text
    return text.rpartition(b"import")[0]


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def entries_within(top: str) -> Iterator[os.DirEntry[str]]:
    """Those of the folder, and of each folder below it that could be a package."""
    folders = [top] if os.path.isdir(top) else []
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.name.isidentifier() and entry.is_dir():
                    folders.append(entry.path)


def own_modules_change_something(folder: str, program: str) -> bool:
    size = 0
    for count, entry in enumerate(entries_within(folder)):
        if count == MOST_ENTRIES:
            return True
        if not entry.name.endswith(".py") or entry.path == program or not entry.is_file():
            continue
        size += entry.stat().st_size
        if size > MOST_BYTES or changes_something(without_false_signs(read(entry.path))):
            return True
    return False


def may_change_an_import(words: list[bytes], folder: str) -> bool:
    """`words` are `-c CODE`, `-m MODULE` or `FILE`, and `folder` is where the job's own modules would be."""
    program = os.path.realpath(os.fsdecode(words[0]))
    text = b""
    if words[0] == b"-c":
        text = words[1]
    elif os.path.isfile(program):
        text = read(program)
    hides_text = END_OF_ARCHIVE in text or b"exec(" in text
    if hides_text or own_modules_change_something(folder, program):
        return True
    return changes_something(before_last_import(without_false_signs(text)))
