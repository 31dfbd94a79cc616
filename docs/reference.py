"""Write the parts of the manual that come from the code: `make docs`. A test fails when one is stale.

Those are commands.md, schema.md, and what stands between the marks of a list in any other page.
"""

import inspect
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import typer

from mad_store import Store
from mad_store.analysis.voting.rules import RULES
from mad_store.cli.app import app
from mad_store.db.queries import VIEWS
from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.methods import PROTOCOLS
from mad_store.ops.measuring import METRICS
from mad_store.schemas.columns import RUN_COLUMNS
from mad_store.schemas.events import Seat
from mad_store.schemas.functions import usage
from mad_store.schemas.tables import TABLES, fields, sql_type

NOTICE = "<!-- Written by `make docs` from the code. -->"
LIST = re.compile(r"(<!-- (\w+): written by `make docs` -->\n).*?(<!-- end -->)", re.DOTALL)

CONVENTIONS = """\
- Options follow the command. Commands that write create the store if it does not exist.
- `RUNS` is any number of selectors. A selector is a run's name, a glob such as `'gsm8k-*'`, or
  `key=value[,key=value]` over tags and the columns of `runs`, where a value may be a glob too. An exact name
  wins over a glob. Without a selector, a command takes all runs.
- When a command compares two things, the baseline comes first, and `delta` is the second minus the first.
- The exit status is 0 on success, 1 when a check finds a fault, and 2 on bad input.
- After `mad --install-completion`, Tab completes commands, options and the names of runs in a new shell.
"""

DERIVED = {
    "draw": "Two turns with the same `draw` and `problem_key` are copies of each other.",
    "labels.type": "`number` or `text`.",
    "labels.turns": "The number of turns that have the label.",
    "votes.final": "This is the problem's last round.",
    "votes.answer": "The winning answer, or NULL if none won.",
    "votes.correct": "False if no answer won; NULL if the problem has no gold.",
    "votes.tie": "Several answers had the highest total.",
    "flips.round": "The round of `after`.",
    "flips.before": "The agent's first answer; in a sequential run, its standalone answer.",
    "flips.after": "Its last answer.",
    "flips.kind": "`corrective`, `harmful` or `neutral`.",
    "flips.toward_majority": "It moved to the answer that most of its peers started with.",
}


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def _line(text: str | None) -> str:
    assert text, "Whatever the manual lists needs a docstring."
    return " ".join(text.split())


def rules() -> str:
    rows = [(f"`{usage(name, rule)}`", _line(rule.__doc__)) for name, rule in RULES.items()]
    return _table(("rule", "how it decides"), rows)


def metrics() -> str:
    def options(metric: Any) -> str:
        own = [f"`--{name.removesuffix('s')}`" for name in list(inspect.signature(metric).parameters)[1:]]
        shared = [f"`--{name}`" for name in metric.traits.options if name != "parser"]
        return ", ".join(own + (["those of `mad vote`"] if "`--rule`" in shared else shared))

    rows = [(f"`{name}`", _line(metric.__doc__), options(metric)) for name, metric in METRICS.items()]
    return _table(("metric", "what it measures", "its options"), rows)


def protocols() -> str:
    def row(name: str, function: Callable[..., Any]) -> tuple[str, ...]:
        size = Protocol(name, function).defaults
        options = usage("", function).strip("()").lower().split(", ")
        return (
            f"`{name}`",
            _line(function.__doc__ or inspect.getmodule(function).__doc__),
            f"{size.agents} × {size.rounds}",
            ", ".join(f"`{option}`" for option in options if option),
        )

    heads = ("`--protocol`", "how it works", "agents × rounds", "options and their defaults")
    return _table(heads, [row(name, function) for name, function in PROTOCOLS.items()])


LISTS = {"rules": rules, "metrics": metrics, "protocols": protocols}


def _records(ctx: typer.Context) -> list[tuple[str, str]]:
    """Each argument and option of a command, with its help."""
    return [record for one in ctx.command.params if (record := one.get_help_record(ctx))]


def commands() -> str:
    group = typer.main.get_command(app)
    parent = typer.Context(group, info_name="mad", terminal_width=110)
    names = group.list_commands(parent)
    contexts = [typer.Context(group.get_command(parent, name), parent, name) for name in names]
    uses = Counter(record for ctx in contexts for record in _records(ctx))
    shared = [record for record, count in uses.items() if count >= 3 and record[0].startswith("--")]
    assert len({flag.split()[0] for flag, _ in shared}) == len(shared), "A shared option has two meanings."
    pages = [
        NOTICE,
        "# Commands",
        "Use this page to look up a command's options. `mad COMMAND --help` prints them too.",
        " · ".join(f"[{name}](#mad-{name})" for name in names),
        CONVENTIONS.strip(),
        "## Shared options",
        "Each command below names those of these options that it takes.",
        _table(("option", "what it does"), [(f"`{flag}`", _line(text)) for flag, text in shared]),
    ]
    for ctx in contexts:
        records = _records(ctx)
        own = [record for record in records if record not in shared and not record[0].startswith("RUNS ")]
        text = ctx.make_formatter()
        ctx.command.format_usage(ctx, text)
        ctx.command.format_help_text(ctx, text)
        pages += [f"## mad {ctx.info_name}", f"```text\n{text.getvalue().strip()}\n```"]
        if own:
            rows = [("`" + re.sub(r"^(\w\S*) <.*", r"\1", flag) + "`", _line(help)) for flag, help in own]
            pages += [_table(("argument or option", "what it does"), rows)]
        taken = ", ".join(f"`{record[0].split()[0]}`" for record in records if record in shared)
        pages += [f"Shared options: {taken}."]
    return "\n\n".join(pages) + "\n"


def _described(event: type) -> dict[str, str]:
    return {field.name: field.type.extra_json_schema["description"] for field in fields(event)}


def _columns(columns: Iterable[tuple[str, str]], said: dict[str, str], view: str = "") -> str:
    rows = []
    for name, kind in columns:
        short = kind.partition("(")[0] + "[]" * kind.endswith(")[]")
        rows.append((f"`{name}`", short, said.get(f"{view}.{name}") or said[name]))
    return _table(("column", "type", "holds"), rows)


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
        "Use this page to look up a column when you write [SQL](sql.md). A value that the source of a run "
        "does not state is NULL, never 0 or false.",
        "## Views",
    ]
    pages += [
        "`mad sql` and `Store` query these. They leave out retracted runs, and apply tags and later readings."
    ]
    for view, unit in VIEWS.items():
        columns = [(row["column"], row["type"]) for row in listed if row["view"] == view]
        pages += [f"### {view}", f"A row per {unit}.", _columns(columns, general | own.get(view, {}), view)]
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
                _columns(((field.name, sql_type(field.type)) for field in fields(table.event)), events[name])
            ]
    return "\n\n".join(pages) + "\n"


PAGES = {"commands.md": commands, "schema.md": schema}


def fresh(page: Path) -> str:
    """The page as today's code would have it."""
    if page.name in PAGES:
        return PAGES[page.name]()
    return LIST.sub(lambda mark: f"{mark[1]}{LISTS[mark[2]]()}\n{mark[3]}", page.read_text())


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(fresh(page))
