"""The formats that can be imported, and the events of a set of files."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mad_store.generators.importers import debate_or_vote, du, inspect_log, lm_eval, mallm, turns
from mad_store.generators.importers.base import Notes, Source
from mad_store.generators.inputs.files import WrongKindError, head
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import Event, RunStarted

log = logging.getLogger(__name__)

FORMATS = {
    "inspect": inspect_log.FORMAT,
    "lm-eval": lm_eval.FORMAT,
    "mallm": mallm.FORMAT,
    "debate-or-vote": debate_or_vote.FORMAT,
    "du": du.FORMAT,
    "turns": turns.FORMAT,
}
"""The first that recognises a file reads it."""


def recognise(path: Path) -> str:
    start = head(path, 2**20)
    if turns.is_json_table(start):  # Its further columns may have any name, another format's too.
        return "turns"
    return next(name for name, format in FORMATS.items() if format.recognises(path, start))


def find_files(paths: Iterable[Path], *, is_store: Callable[[Path], bool]) -> dict[Path, bool]:
    """The files named and those in the folders named, each once, and whether it was named itself."""

    def refuse(error: OSError) -> None:
        raise error

    found: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if not path.is_dir():
            found[path.resolve()] = path, True
        elif is_store(path):
            raise MadError(f"{path} is a store. Add its runs with: mad merge {path}")
        for folder, inner, names in os.walk(path, onerror=refuse) if path.is_dir() else ():
            inner[:] = sorted(name for name in inner if name[0] != "." and not is_store(Path(folder, name)))
            for file in (Path(folder, name) for name in sorted(names) if name[0] != "."):
                found.setdefault(file.resolve(), (file, False))
    return dict(found.values())


def _names(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's name without its suffix. Namesakes take the suffix, or the folders that tell them apart."""
    folders = Counter(path.absolute().with_suffix("") for path in paths)
    parts = {}
    for path in paths:
        bare = path.absolute().with_suffix("")
        parts[path] = (path.absolute() if folders[bare] > 1 else bare).parts
    names: dict[Path, str] = {}
    for depth in range(1, max(map(len, parts.values()), default=0) + 1):
        uses = Counter(whole[-depth:] for whole in parts.values())
        for path, whole in parts.items():
            if uses[whole[-depth:]] == 1:
                names.setdefault(path, "-".join(whole[-depth:]))
    return names


def read_files(
    files: dict[Path, bool],
    *,
    format: str | None,
    name: str | None,
    notes: list[tuple[int, str]],
    **told: Any,
) -> Iterator[Event]:
    """The events of every file. `told` are fields of Source; `notes` gains each note and its level."""
    if format is not None and format not in FORMATS:
        raise MadError(f'There is no format "{format}". Use one of: {", ".join(FORMATS)}.')
    if told.get("columns") and format not in (None, "turns"):
        raise MadError(f"--column names the columns of a table, so it does not go with --from {format}.")
    names = _names(list(files))
    origins: dict[str, Path] = {}
    concerns: dict[tuple[int, str], list[str]] = {}
    for path, named in files.items():
        source = Source(
            path=path,
            name=names[path] if name is None else name,
            named=name is not None,
            notes=Notes(),
            **told,
        )
        try:
            for event in _read(source, format, named=named):
                if type(event) is RunStarted and origins.setdefault(event.run, path) != path:
                    raise MadError(
                        f'{origins[event.run]} and {path} would both be run "{event.run}". '
                        "Give the runs their own names, or join the files if they are parts of one run."
                    )
                if type(event) is RunStarted and name is None and event.run == names[path] != path.stem:
                    source.notes.warn("files share a name, so a run's name takes its folder or suffix.")
                yield event
        except WrongKindError as error:
            if named and not (len(files) > 1 and lm_eval.is_results(path)):
                raise
            notes.append((logging.WARNING, f"Skipped: {error}"))
        else:
            for note in source.notes:
                concerns.setdefault(note, []).append(path.name)
    for (level, text), shared in concerns.items():
        notes.append((level, f"{shared[0]}{f' and {len(shared) - 1:,} more' if shared[1:] else ''}: {text}"))
    if not origins:
        raise MadError("\n".join(["Found no file that holds turns.", *(note for _, note in notes)]))


def _read(source: Source, asked: str | None, *, named: bool) -> Iterator[Event]:
    path = source.path
    if not named and not path.is_file():
        raise WrongKindError(f"{path} is not a regular file.")
    found = "turns" if source.columns else recognise(path)
    if asked and not named and found != asked:
        raise WrongKindError(f"{path} is not {FORMATS[asked].description}.")
    return FORMATS[asked or found].read(source)
