import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

_Content = TypeVar("_Content")


def load_toml(path: Path, shape: TypeAdapter[_Content]) -> _Content:
    """An error names the file and the place, and shows no value, since that may be a secret."""
    try:
        return shape.validate_python(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise ValueError(f"{path}: {first_complaint(error)}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def first_complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
