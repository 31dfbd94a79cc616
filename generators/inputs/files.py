"""Users' files as bytes, text, JSON and TOML, with errors that name the file."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from mad_store.schemas.errors import MadError
from mad_store.schemas.limits import MAX_DEPTH, MAX_LINE

_NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
_LONG_KEY = re.compile(
    r"""(?:^|[{,[])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+)"""
    + f"{{{MAX_DEPTH}}}",
    re.MULTILINE,
)


class WrongKindError(MadError):
    """The file is not of the kind asked for, as opposed to a broken one of that kind."""


def head(path: Path, size: int = 2**16) -> bytes:
    """The first bytes of a file, without a byte-order mark or leading space."""
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "does not exist"
        raise MadError(f"{path} {cause}. Give the path of a file.")
    with path.open("rb") as file:
        start = file.read(size)
    if start.startswith(b"\x80") or path.suffix.lower() in {".p", ".pkl", ".pickle"}:
        raise WrongKindError(
            f"{path} is a pickle, and loading one can run any code. "
            "If you trust it, load it in Python yourself and save it with json.dump."
        )
    return start.removeprefix(codecs.BOM_UTF8).lstrip()


def lines(path: Path) -> Iterator[str]:
    """Each line with its own ending."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise _too_long(path, number)
            try:
                line.isascii() or line.encode()
            except UnicodeError:
                raise MadError(f"{path}, line {number} {_NOT_UTF8}") from None
            yield line


def _too_long(path: Path, number: int) -> MadError:
    return MadError(
        f"{path}, line {number} is longer than the limit of {MAX_LINE:,} bytes. Put one row on each line."
    )


def check_unpacked(path: Path, size: int, limit: tuple[int, int], way_out: str) -> None:
    """Refuse a compressed file that holds `size` bytes, if no real data packs so tightly."""
    floor, ratio = limit
    if size > floor + ratio * path.stat().st_size:
        raise MadError(
            f"{path} unpacks to more than the limit of {floor // 2**20} MiB "
            f"plus {ratio:,} times its own size. If it is what you meant to read, {way_out}."
        )


def too_deep(place: object) -> MadError:
    return MadError(f"{place} nests deeper than the limit of {MAX_DEPTH} levels. Flatten it.")


def shallow(value: Any, place: object) -> Any:
    """The value, unless whatever walks it next might run out of stack."""
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            item
            for outer in level
            for item in (outer.values() if type(outer) is dict else outer)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return value
    raise too_deep(place)


def decode_json(data: bytes, place: object) -> Any:
    """Decode JSON as Python writes it, which includes NaN and halves of surrogate pairs."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            value = msgspec.json.decode(data)
            return shallow(value, place) if data.count(b"[") + data.count(b"{") > MAX_DEPTH else value
        except msgspec.DecodeError:
            value = shallow(json.loads(data.decode()), place)
            text = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
            return json.loads(text.decode("utf-16", "replace"), parse_constant=lambda _: None)
    except UnicodeError:
        raise MadError(f"{place} {_NOT_UTF8}") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in error.doc.strip() else ""
        cause = f"{error.msg.removesuffix(' at')} at {line}column {error.colno}"
    except RecursionError:
        raise too_deep(place) from None
    except ValueError:
        cause = "it holds a number that is too long"
    raise MadError(f"{place} is not valid JSON: {cause}. Check whether the file was cut off or edited.")


def read_json(path: Path) -> Any:
    return decode_json(path.read_bytes(), path)


def read_toml(path: Path, way_out: str = "") -> dict[str, Any]:
    import tomllib

    text = "".join(lines(path))
    if _LONG_KEY.search(text):  # Parsing a dotted key takes time and memory by the square of its parts.
        raise too_deep(path)
    try:
        return shallow(tomllib.loads(text), path)
    except RecursionError:
        raise too_deep(path) from None
    except ValueError as error:
        raise MadError(f"{path} is not valid TOML: {error}. {way_out}".rstrip()) from None


def json_records(path: Path) -> Iterator[tuple[int, Any]]:
    """The lines of JSON Lines, the items of a JSON array, or a lone JSON object, numbered from 1."""
    first, _, rest = head(path).partition(b"\n")
    # An object that is spread over lines leaves its first line open, and starts no other on the next.
    spread = rest.strip() and not first.rstrip().endswith(b"}") and not rest.lstrip().startswith(b"{")
    if first.startswith(b"[") or spread:
        document = read_json(path)
        yield from enumerate(document if isinstance(document, list) else [document], 1)
        return
    with path.open("rb", buffering=2**20) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), b""), 1):
            if len(line) > MAX_LINE:
                raise _too_long(path, number)
            if line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, decode_json(line, f"{path}, row {number}")
