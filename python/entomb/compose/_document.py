"""A compose file as plain data: YAML as Compose reads it, with variables put in, and one file merged over another."""

from collections.abc import Callable, Mapping
from typing import Any

import yaml
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.resolver import Resolver

from ._service import refusal
from ._variables import substitute

Document = dict[str, Any]

_MOST_VALUES = 100_000  # An alias counts each time that it is used.
_MOST_LETTERS = 8 << 20
_TAG = "tag:yaml.org,2002:"
_REPLACED_LISTS = ("command", "entrypoint", "test")


class _Reader(Composer, CParser, Resolver):
    """libyaml's parser takes the tabs that YAML allows. Its composer would overflow the C stack on a deep file."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        Resolver.__init__(self)


def parse(text: str) -> object:
    """Scalars stay as they are written. PyYAML's own would be YAML 1.1's, in which `no` and `22:22` are not text."""
    count = 0

    def convert(node: yaml.Node) -> object:
        nonlocal count
        if (count := count + 1) > _MOST_VALUES:
            raise refusal(f"it has over {_MOST_VALUES:,} values")
        if not node.tag.startswith(_TAG):
            raise refusal(f"line {node.start_mark.line + 1}: the tag {node.tag} is not supported")
        if isinstance(node, yaml.MappingNode):
            return _mapping(node, convert)
        if isinstance(node, yaml.SequenceNode):
            return [convert(item) for item in node.value]
        if node.tag == _TAG + "bool" and node.value.lower() in ("true", "false"):
            return node.value.lower() == "true"
        return None if node.tag == _TAG + "null" else node.value

    try:
        root = _Reader(text).get_single_node()
    except yaml.YAMLError as error:
        raise refusal(f"it is not YAML: {error}".replace('in "<unicode string>", ', "")) from None
    return convert(root) if root else None


def _mapping(node: yaml.MappingNode, convert: Callable[[yaml.Node], object]) -> Document:
    own: Document = {}
    inherited: Document = {}
    for key, value in node.value:
        line = f"line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise refusal(f"{line}: a key must be text")
        if key.value in own:
            raise refusal(f"{line}: {key.value!r} is given twice")
        converted = convert(value)
        if key.tag != _TAG + "merge":
            own[key.value] = converted
            continue
        for parent in converted if isinstance(converted, list) else [converted]:
            if not isinstance(parent, dict):
                raise refusal(f"{line}: only mappings can be merged")
            inherited = parent | inherited
    return inherited | own


def with_variables(document: object, variables: Mapping[str, str]) -> Any:
    size = 0

    def visit(value: object) -> object:
        nonlocal size
        if isinstance(value, Mapping):
            return {key: visit(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [visit(item) for item in value]
        if not isinstance(value, str):
            return value
        text = substitute(value, variables)
        if (size := size + max(len(value), len(text))) > _MOST_LETTERS:
            raise refusal("it is over 8 MiB once its aliases and variables are put in")
        if "\0" in text:
            raise refusal(f"{text[:200]!r} holds a NUL")
        return text

    return visit(document)


def in_long_form(document: object) -> Document:
    """Rewrites the keys that have two forms, so that files can be merged. What is malformed is left for the schema."""
    if not isinstance(document, dict):
        raise refusal("it must be a mapping, with the key `services`")
    services = document.get("services")
    for service in services.values() if isinstance(services, dict) else ():
        if isinstance(service, dict):
            _lengthen(service)
    return document


def _lengthen(service: Document) -> None:
    if isinstance(service.get("build"), str):
        service["build"] = {"context": service["build"]}
    for owner, key in ((service, "environment"), (service.get("build"), "args")):
        if isinstance(owner, dict) and _is_words(owner.get(key)):
            pairs = (word.partition("=") for word in owner[key])
            owner[key] = {name: value if equals else None for name, equals, value in pairs}
    for key in ("depends_on", "networks"):
        if _is_words(service.get(key)):
            service[key] = {name: {} for name in service[key]}
    for key in ("env_file", "tmpfs"):
        if isinstance(service.get(key), str):
            service[key] = [service[key]]
    if isinstance(hosts := service.get("extra_hosts"), dict):
        service["extra_hosts"] = [f"{name}={address}" for name, address in hosts.items()]


def _is_words(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def merged(base: Any, over: Any, key: str = "") -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        if key in ("environment", "args"):
            return base | over
        return base | {name: merged(base.get(name), value, name) for name, value in over.items()}
    if key in _REPLACED_LISTS and not isinstance(base, dict):
        return over
    if isinstance(base, list) and isinstance(over, list):
        return base + over
    return base if over is None else over
