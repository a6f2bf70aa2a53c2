"""Writes the Python package's dataclasses from `entomb schema`. `./dev generate` runs it.

The arguments are the program and, to change nothing but fail if a file is stale, --check. A new field, or a new type
of object, needs nothing here.
"""

import ast
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parent.parent / "python/entomb"


@dataclass(frozen=True)
class Shape:
    """Where a class differs from its JSON. Any field that is not in `positional` is a keyword."""

    positional: str = ""
    first_keywords: str = ""
    required: str | None = None  # None for those that the schema requires.
    left_out: str = ""
    own: Mapping[str, str] = field(default_factory=dict)  # Fields that only Python has, or has in another form.


_SECRET = "field(default=None, repr=False)"
_RAW_PATH = {"raw_path": "bytes = field(repr=False)"}

# These orders are released, so they never change, and a new field never joins them.
_SHAPES = {
    "Request": Shape("argv", left_out="version", own={"argv": "Sequence[HostPath] = ()"}),
    "Input": Shape(
        "to", left_out="base64 job", own={"data": f"bytes | None = {_SECRET}", "artifact": "Artifact | None = None"}
    ),
    "Mount": Shape(
        "path to", left_out="from", own={"path": 'HostPath = field(metadata={"type": "HostPath", "name": "from"})'}
    ),
    "Repo": Shape("url ref"),
    "Network": Shape("allow"),
    "Warm": Shape("python"),
    "Cache": Shape(
        "name to", left_out="from", own={"owner": 'str | None = field(default=None, metadata={"name": "from"})'}
    ),
    "Volume": Shape("name to"),
    "Terminal": Shape("rows columns"),
    "Result": Shape(
        first_keywords="id verdict exit_code signal error stdout stderr usage",
        required="id verdict",
        left_out="version from_records",
    ),
    "Failure": Shape("code message"),
    "Usage": Shape("wall_ns user_ns system_ns peak_memory_bytes queue_ns setup_ns max_rss_bytes", required=""),
    "Artifact": Shape(
        "id path size digest executable media_type state raw_path job principal",
        left_out="path_base64",
        own=_RAW_PATH | {"job": "str = field(repr=False)", "principal": "str | None = field(repr=False)"},
    ),
    "Skipped": Shape("path reason raw_path", left_out="path_base64", own=_RAW_PATH),
    "Traffic": Shape("target allowed connections sent received reason fetch", required="target allowed"),
    "Denial": Shape("kind what count fix"),
}

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}


def types_in(schema: Schema) -> list[str]:
    return schema["type"] if isinstance(schema["type"], list) else [schema["type"]]


def is_recursive(schema: Schema) -> bool:
    """Whether it refers to the whole document's schema, as a partner's does."""
    return "type" not in schema


def docstring(description: str) -> str:
    lines = textwrap.wrap(description.replace("\\", "\\\\") + ".", 110)
    text = "\n    ".join(lines if len(lines) == 1 else [*lines, ""])
    return f'    """{text}"""\n'


def assigned(default: str | None, **options: str) -> str:
    """What follows a field's annotation."""
    if not options:
        return f" = {default}" if default else ""
    arguments = ({"default": default} if default else {}) | options
    return f" = field({', '.join(f'{name}={value}' for name, value in arguments.items())})"


class Module:
    """Turns a schema into a class for each of its objects. Subclasses say how fields are declared."""

    header: str
    dataclass_options: str
    list_type: str
    recursive_type: str
    own_types: Mapping[str, str]  # By title, those that are written by hand.

    def __init__(self, root: Schema) -> None:
        self.classes: dict[str, str] = {}
        self.aliases: dict[str, str] = {}
        # The package derives Request and Result from these, and adds their methods.
        self.root_fields = self.add_class(root, f"{root['title']}Fields")

    def text(self) -> str:
        aliases = "".join(f"{name} = {value}\n" for name, value in self.aliases.items())
        return "\n\n".join([self.header + aliases, *self.classes.values()])

    def exported(self) -> list[str]:
        return sorted(name for name in self.classes if not name.endswith("Fields"))

    def declare(self, owner: Schema, schema: Schema, is_required: bool, name: str) -> str:
        raise NotImplementedError

    def type_of(self, schema: Schema) -> str:
        """Without None."""
        if is_recursive(schema):
            return self.recursive_type
        title: str = schema.get("title", "")
        if title in self.own_types:
            return self.own_types[title]
        if "properties" in schema:
            self.add_class(schema, title)
            return title
        if "enum" in schema:
            literal = f"Literal{json.dumps([name for name in schema['enum'] if name])}"
            if title:
                self.aliases[title] = literal
            return title or literal
        match types_in(schema)[0]:
            case "array":
                return self.list_type.format(self.type_of(schema["items"]))
            case "object":
                return f"Mapping[str, {self.type_of(schema['additionalProperties'])}]"
            case scalar:
                return _SCALARS[scalar]

    def add_class(self, schema: Schema, name: str) -> dict[str, str]:
        shape = _SHAPES.get(schema["title"], Shape())
        required = schema.get("required", ()) if shape.required is None else shape.required.split()
        declared = {
            key: self.declare(schema, value, key in required, key)
            for key, value in schema["properties"].items()
            if key not in shape.left_out.split()
        } | dict(shape.own)

        def line(key: str) -> str:
            help_text = schema["properties"].get(key, {}).get("description") if key not in shape.own else None
            return f"    {key}: {declared[key]}\n" + (docstring(help_text) if help_text else "")

        positional = shape.positional.split()
        keywords = [key for key in dict.fromkeys([*shape.first_keywords.split(), *declared]) if key not in positional]
        self.classes[name] = (
            f"@dataclass({self.dataclass_options})\nclass {name}:\n{docstring(schema['description'])}\n"
            + "".join(map(line, positional))
            + ("    _: KW_ONLY\n" if keywords else "")
            + "".join(map(line, keywords))
        )
        return {key: declared[key] for key in keywords}


class RequestModule(Module):
    header = '''"""A request's fields. `./dev generate` writes this file from `entomb schema request`.

A field's `type` is the title of its schema, by which _request.py picks how to write it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypedDict

from ._aliases import Duration, HostPath, Size, Stdin
from ._result_types import Artifact

'''
    dataclass_options = "frozen=True"
    list_type = "Sequence[{}]"
    recursive_type = "RequestLike"
    own_types: Mapping[str, str] = {
        "HostPath": "HostPath",
        "RepoUrl": "HostPath",
        "Image": "HostPath",
        "Duration": "Duration",
        "Size": "Size",
        "Cpus": "float | str",
        "Cores": "str | Sequence[int]",
        "Source": "Stdin",
    }
    shorthands: Mapping[str, str] = {
        "Input": "Artifact | HostPath",
        "Mount": "HostPath",
        "Repo": "HostPath",
        "Terminal": "bool",
    }

    def text(self) -> str:
        keywords = "".join(f"    {name}: {rest.partition(' = ')[0]}\n" for name, rest in self.root_fields.items())
        return f'''{super().text()}

class Fields(TypedDict, total=False):
    """A Request's fields, as keywords beside an argv."""

{keywords}

RequestLike = RequestFields | Sequence[HostPath] | Mapping[str, Any]
'''

    def type_of(self, schema: Schema) -> str:
        shorthand = self.shorthands.get(schema.get("title", ""))
        return super().type_of(schema) + (f" | {shorthand}" if shorthand else "")

    def declare(self, owner: Schema, schema: Schema, is_required: bool, name: str) -> str:
        annotation = self.type_of(schema)
        default = None if is_required else self.default_of(owner, schema, annotation)
        if default == "None":
            annotation = f'"{annotation} | None"' if is_recursive(schema) else f"{annotation} | None"
        options = {"repr": "False"} if schema.get("writeOnly") else {}
        title = "Request" if is_recursive(schema) else schema.get("title") or schema.get("items", {}).get("title")
        if title:
            options["metadata"] = json.dumps({"type": title})
        return annotation + assigned(default, **options)

    def default_of(self, owner: Schema, schema: Schema, annotation: str) -> str:
        """A row of the request's table is sent only if it is set, since a policy judges what was given."""
        if annotation.startswith("Sequence["):
            return "()"
        if owner["title"] == "Request" and annotation.endswith("bool"):
            return "False"
        is_row = "x-kinds" in schema
        return "None" if is_row else repr(schema.get("default"))


class ResultModule(Module):
    header = '''"""A result's fields. `./dev generate` writes this file from `entomb schema result`.

For _result.py, a field's `type` is the class of its object or its items, and `optional` keeps None out of the JSON.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Self

from ._output import Output

'''
    dataclass_options = "frozen=True, slots=True"
    list_type = "tuple[{}, ...]"
    recursive_type = "Self"
    own_types: Mapping[str, str] = {"Output": "Output"}

    def declare(self, owner: Schema, schema: Schema, is_required: bool, name: str) -> str:
        annotation = self.type_of(schema)
        is_nullable = not is_recursive(schema) and "null" in types_in(schema)
        is_optional = name not in owner["required"] and annotation != "bool" and not schema.get("x-added-later")
        single = schema.get("items", schema)
        metadata = [f'"type": {single["title"]}'] if "properties" in single else []
        metadata += ['"optional": True'] if is_optional else []
        options = {"metadata": f"{{{', '.join(metadata)}}}"} if metadata else {}
        if is_nullable or is_optional:
            return f"{annotation} | None" + assigned(None if is_required else "None", **options)
        if is_required:
            return annotation + assigned(None, **options)
        if schema["type"] == "object":
            return annotation + assigned(None, default_factory=schema.get("title", "dict"), **options)
        empty = {"array": "()", "string": '""', "integer": "0", "boolean": "False"}[schema["type"]]
        return annotation + assigned(empty, **options)


def with_exports(text: str, modules: Mapping[str, Module]) -> str:
    """The package's __init__.py, with the modules' classes in its imports and in its __all__."""
    for name, module in modules.items():
        imported = f"from .{name} import {', '.join(module.exported())}"
        text = re.sub(rf"from \.{name} import (\([^)]*\)|.*)", imported, text)
    imports = [node for node in ast.parse(text).body if isinstance(node, ast.ImportFrom)]
    names = sorted(alias.name for node in imports for alias in node.names if not alias.asname)
    return re.sub(r"__all__ = \[[^]]*\]", f"__all__ = {json.dumps(names)}", text)


def generate(program: str) -> dict[Path, str]:
    request, result = (json.loads(subprocess.check_output([program, "schema", of])) for of in ("request", "result"))
    modules = {"_request_types": RequestModule(request), "_result_types": ResultModule(result)}
    files = {_PACKAGE / f"{name}.py": module.text() for name, module in modules.items()}
    init = _PACKAGE / "__init__.py"
    return files | {init: with_exports(init.read_text(), modules)}


def is_current(path: Path, text: str) -> bool:
    """Apart from the layout, which is ruff's."""
    return path.exists() and ast.dump(ast.parse(path.read_text())) == ast.dump(ast.parse(text))


if __name__ == "__main__":
    stale = {path: text for path, text in generate(sys.argv[1]).items() if not is_current(path, text)}
    if sys.argv[2:] == ["--check"]:
        sys.exit("\n".join(f"{path} is stale; run ./dev generate" for path in stale) or None)
    for path, text in stale.items():
        path.write_text(text)
