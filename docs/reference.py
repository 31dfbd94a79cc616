"""Write commands.md and schema.md from the code: `make docs`. A test fails when they are out of date."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import typer

from mad_store import Store
from mad_store.cli.app import app
from mad_store.db.queries import VIEWS
from mad_store.schemas.columns import RUN_COLUMNS
from mad_store.schemas.events import Seat
from mad_store.schemas.tables import TABLES, fields, sql_type

NOTICE = "<!-- Written by `make docs` from the code. -->"

CONVENTIONS = """\
- Options follow the command. The store is `--store DIR`, else `$MAD_STORE`, else `./runs.mad`. Commands that
  write create it.
- `RUNS` is any number of selectors: a name, a glob (`'gsm8k-*'`), or `key=value[,key=value]` over tags and
  the columns of `runs`, where a value may be a glob too. An exact name wins. No selector means all runs.
- `--format json` prints one array of rows and nothing else; notes go to stderr. `json` and `csv` give rates
  as unrounded fractions, and tables give percent and points.
- Of two things compared the baseline comes first, and `delta` is the second minus the first.
- The exit status is 0 on success, 1 when a check finds a fault, and 2 on bad input.
- `mad --install-completion` teaches your shell the commands and the names of runs.
"""

DERIVED = {
    "draw": "Equal, with `problem_key`, for copies of one turn.",
    "labels.type": "`number` or `text`.",
    "labels.turns": "The turns that have it.",
    "votes.final": "This is the problem's last round.",
    "votes.answer": "The winning answer, or NULL if none won.",
    "votes.correct": "False if no answer won; NULL if the problem has no gold.",
    "votes.tie": "Several answers had the highest total.",
    "flips.round": "The round of `after`.",
    "flips.before": "The agent's first answer; in a sequential run, its standalone answer.",
    "flips.after": "Its last answer.",
    "flips.kind": "`corrective`, `harmful` or `neutral`.",
    "flips.toward_majority": "It moved to the answer that most of its peers held.",
}


def commands() -> str:
    group = typer.main.get_command(app)
    parent = typer.Context(group, info_name="mad", terminal_width=100)
    names = group.list_commands(parent)
    pages = [
        NOTICE,
        "# Commands",
        " · ".join(f"[{name}](#mad-{name})" for name in names),
        CONVENTIONS.strip(),
    ]
    for name in names:
        command = group.get_command(parent, name)
        pages += [f"## mad {name}", f"```text\n{command.get_help(typer.Context(command, parent, name))}\n```"]
    return "\n\n".join(pages) + "\n"


def _described(event: type) -> dict[str, str]:
    return {field.name: field.type.extra_json_schema["description"] for field in fields(event)}


def _table(columns: Iterable[tuple[str, str]], said: dict[str, str], view: str = "") -> str:
    rows = []
    for name, kind in columns:
        short = kind.partition("(")[0] + "[]" * kind.endswith(")[]")
        rows.append(f"| `{name}` | {short} | {said.get(f'{view}.{name}') or said[name]} |")
    return "\n".join(["| column | type | holds |", "|---|---|---|", *rows])


def schema() -> str:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        with store.record("run", models=["model"]):
            pass
        listed = store.sql().to_pyarrow().to_pylist()
    events = {name: _described(table.event) for name, table in TABLES.items()}
    general = events["runs"] | events["problems"] | events["turns"] | DERIVED
    own = {
        "runs": events["runs"] | {name: text for name, text in RUN_COLUMNS.items() if text},
        "seats": _described(Seat),
        "labels": events["labels"],
        "replies": events["labels"],
        "endings": events["endings"],
        "verdicts": events["verdicts"],
    }
    pages = [
        NOTICE,
        "# Views and events",
        "What a source does not state is NULL, never 0 or false.",
        "## Views",
    ]
    pages += [
        "`mad sql` and `Store` query these. They leave out retracted runs, and apply tags and later parses."
    ]
    for view, unit in VIEWS.items():
        columns = [(row["column"], row["type"]) for row in listed if row["view"] == view]
        pages += [f"### {view}", f"A row per {unit}.", _table(columns, general | own.get(view, {}), view)]
    pages += ["## Events", "These are the tables of a store's [sealed files](store.md#format)."]
    same = {"problems": "run_problems", "turns": "turns", "verdicts": "verdicts"}
    for name, table in TABLES.items():
        pages += [
            f"### {table.event.__name__}, in `{name}`",
            f"{table.event.__doc__} Key: `{', '.join(table.key)}`.",
        ]
        if name in same:
            but = " except `draw`" * (name == "turns")
            pages += [f"It has the columns of the view [{same[name]}](#{same[name]}){but}."]
        else:
            pages += [
                _table(((field.name, sql_type(field.type)) for field in fields(table.event)), events[name])
            ]
    return "\n\n".join(pages) + "\n"


PAGES = {"commands.md": commands, "schema.md": schema}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write())
