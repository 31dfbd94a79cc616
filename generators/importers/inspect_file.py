"""The parts of an Inspect log that we read, out of its zip or its JSON."""

import sys
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from mad_store.generators.importers.logs import (
    shaped,
)
from mad_store.generators.inputs.files import WrongKindError, check_unpacked, decode_json, head
from mad_store.schemas.errors import MadError
from mad_store.schemas.limits import MAX_UNZIPPED

T = TypeVar("T")


class Part(Struct):
    type: str
    text: str = ""
    reasoning: str = ""
    summary: str | None = None
    redacted: bool = False


class Said(Struct):
    role: str = "assistant"
    content: str | list[Part] = ""
    reasoning: str | None = None
    tool_calls: list[Any] | None = None


class Choice(Struct):
    message: Said
    stop_reason: str = "unknown"


class Usage(Struct):
    input_tokens: float | None = None
    output_tokens: float | None = None
    input_tokens_cache_read: float | None = None
    input_tokens_cache_write: float | None = None


class Cost(Struct):
    model: str | None = None
    usage: Usage | None = None
    time: float | None = None


class Output(Cost):
    choices: list[Choice] = []
    completion: str = ""


class Happening(Struct):
    """Any of a sample's events. Their prompts, which are most of a log, are never decoded."""

    event: str = ""
    type: Any = None
    action: Any = None
    id: Any = None
    model: Any = None
    role: Any = None
    config: Any = None
    output: Any = None
    error: Any = None
    events: "list[Happening] | None" = None


class Score(Struct):
    value: Any = None
    answer: str | None = None


class Sample(Struct):
    id: int | str
    input: str | list[Said]
    epoch: int = 1
    choices: list[str] | None = None
    target: str | list[str] = ""
    messages: list[Said] = []
    output: Output = field(default_factory=Output)
    scores: dict[str, Score] | None = None
    metadata: dict[str, Any] | None = None
    error: Any = None
    invalidation: Any = None
    events: list[Happening] | None = None
    model_usage: dict[str, Usage] | None = None
    attachments: dict[str, str] = {}

    def whole(self, text: str) -> str:
        return self.attachments.get(text[13:], text) if text.startswith("attachment://") else text

    def text(self, message: Said) -> str:
        if isinstance(message.content, str):
            return self.whole(message.content)
        return "\n".join(self.whole(part.text) for part in message.content if part.type == "text")


class Config(Struct):
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    seed: int | None = None


class Plan(Struct):
    config: Config = field(default_factory=Config)


class Eval(Struct):
    task: str
    model: str
    model_generate_config: Config = field(default_factory=Config)
    packages: dict[str, str] = {}


class Log(Struct):
    eval: Eval
    status: str = "started"
    plan: Plan = field(default_factory=Plan)
    samples: list[Sample] | None = None


def _decode(data: bytes, kind: type[T], place: object) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError):  # Inspect writes NaN, which is not JSON.
        return shaped(decode_json(data, place), kind, place)


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    """The header, or the start that a crashed log has instead, then the samples."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is there twice; the last holds.
            names = dict.fromkeys(archive.namelist())
            header = next((name for name in ("header.json", "_journal/start.json") if name in names), None)
            if header is None:
                raise WrongKindError(
                    f"{path} is a zip, but no Inspect log. Unpack it, or save it as CSV UTF-8."
                )
            samples = (name for name in names if name.startswith("samples/") and name.endswith(".json"))
            members = [archive.getinfo(name) for name in (header, *samples)]
            size = sum(member.file_size for member in members)
            check_unpacked(path, size, MAX_UNZIPPED, "import it after inspect log convert --to json")
            usual = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD
            for member in members:
                if member.compress_type not in usual:
                    raise zipfile.BadZipFile(f"{member.filename} is compressed as Inspect never does")
                with archive.open(member) as file:
                    # A little at a time, or a member that understates its size is unpacked whole.
                    yield member.filename, b"".join(iter(partial(file.read, 4096), b""))
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, UnicodeError) as error:
        raise MadError(f"{path} is not a whole zip ({error}). Copy the log again.") from None


def read_log(path: Path) -> tuple[Log, Iterator[Sample]]:
    if not head(path).startswith(b"PK"):
        log = _decode(path.read_bytes(), Log, path)
        return log, iter(log.samples or ())
    members = _members(path)
    log = _decode(next(members)[1], Log, f"{path}: its header")
    return log, (_decode(data, Sample, f"{path}: {name}") for name, data in members)
