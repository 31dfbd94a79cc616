"""The store as users meet it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mad_store import ops
from mad_store.analysis.options import takes
from mad_store.db.handle import Handle

if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from pathlib import Path

    from ibis import Table

    from mad_store.analysis.measures.columns import Columns
    from mad_store.analysis.measures.observations import Level
    from mad_store.analysis.measures.runs import Match
    from mad_store.analysis.scope import Scope
    from mad_store.db.handle import Selectors
    from mad_store.generators.recording.recorder import Recorder
    from mad_store.generators.running.scheduler import Progress
    from mad_store.ops.diffing import Review
    from mad_store.ops.fitting import Family
    from mad_store.schemas.functions import Spec

FilePath = str | os.PathLike[str]


class Store:
    """A directory of recorded debates. Each `mad` command is the method of the same name.

    `path` defaults to `$MAD_STORE`, else `./runs.mad`. The first write creates it.
    """

    def __init__(self, path: FilePath | None = None) -> None:
        self._handle = Handle(path)
        self.path = self._handle.path

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def _do(self, operation: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        """Pass all of a method's arguments, its `locals()`, on to a function of `ops`."""
        named = {name: value for name, value in arguments.items() if name not in ("self", "options")}
        return operation(self._handle, **named, **arguments.get("options", {}))

    @property
    def turns(self) -> Table:
        """A row per turn. Like the other views, it follows the store as it grows."""
        return self.sql("FROM turns")

    @property
    def problems(self) -> Table:
        """A row per problem key, with what the runs agree on."""
        return self.sql("FROM problems")

    @property
    def run_problems(self) -> Table:
        """A row per run and problem."""
        return self.sql("FROM run_problems")

    @property
    def seats(self) -> Table:
        """A row per run and seat."""
        return self.sql("FROM seats")

    @property
    def votes(self) -> Table:
        """The vote of each run, problem and round, under the run's default rule."""
        return self.sql("FROM votes")

    @property
    def labels(self) -> Table:
        """A row per run and label."""
        return self.sql("FROM labels")

    @property
    def verdicts(self) -> Table:
        """A row per claim and judge."""
        return self.sql("FROM verdicts")

    def sql(self, query: str | Path | None = None) -> Table:
        """Run one SELECT, given as text or as a Path. Without a query, list the views and their columns."""
        return self._handle.sql(query)

    @takes()
    def scope(self, runs: Selectors = None, **options: Any) -> Scope:
        """Some runs as they are now, as tables: what a metric is given."""
        return self._handle.scope(runs, **options)

    @takes()
    def vote(self, runs: Selectors = None, *, by_problem: bool = False, **options: Any) -> Table:
        """Vote on stored turns: a row per run and rule, or per problem too.

        A `rule` is a name, `name(argument)`, `file.py:function`, or a function of the table of ballots.
        Several rules each get their paired difference from the run's default.
        """
        from mad_store.analysis.voting.accuracy import vote

        return vote(self._handle.scope(runs, **options), by_problem=by_problem)

    @takes(without=["round"])
    def curve(self, runs: Selectors = None, *, k: Sequence[int] | None = None, **options: Any) -> Table:
        """Each run's mean accuracy over all subsets of k unaided seats, and their tokens per problem."""
        from mad_store.analysis.voting.curves import curve

        return curve(self._handle.scope(runs, **options), k)

    @takes("where", "parser", "ties")
    def stopping(
        self, runs: Selectors = None, *, lead: int | None = None, agreement: float = 1.0, **options: Any
    ) -> Table:
        """Accuracy and savings had each problem stopped once its vote was settled.

        Sampling stops when the leader is out of reach, or `lead` ballots ahead. A debate stops when the
        share `agreement` of its seats give one answer.
        """
        from mad_store.analysis.voting.stopping import stopping

        return stopping(self._handle.scope(runs, **options), lead=lead, agreement=agreement)

    def assemble(
        self,
        runs: Selectors = None,
        *,
        name: str,
        models: Sequence[str] = (),
        agents: int | None = None,
        like: str | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> Table:
        """Store an ensemble of unaided turns from `runs` as a run, and return its seats. No turn is copied.

        `models` fill the seats in turn. `like` names a debate whose models, budget and problems to match.
        """
        return self._do(ops.assembling.assemble, locals())

    def reparse(
        self,
        runs: Selectors = None,
        *,
        function: str | Callable[..., Any] | None = None,
        kind: str | Callable[..., Any] | None = None,
        name: str | None = None,
        parser: str | None = None,
        dry_run: bool = False,
        by_turn: bool = False,
    ) -> Table:
        """Read the answers again and put that reading in force: a row per run, or per changed turn.

        The reader is the built-in parser, or `function` (a callable or `file.py:name`), whose reading is
        stored as `name`. `parser` instead goes back to a stored reading. No reading is ever overwritten.
        `kind` says which open answers are equal, in place of the kind that their problems have.
        """
        return self._do(ops.reparsing.reparse, locals())

    def run(
        self,
        study: FilePath | None = None,
        *,
        dry_run: bool = False,
        shard: tuple[int, int] = (0, 1),
        ray: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Table:
        """Generate the turns that a study file, or one run and its control, still lacks.

        `options` are the flags of `mad run`, such as `models=["a", "b"]`, `task="gsm8k"` or `memory=1`.
        `protocol` may be a function.

        A row per run counts its turns: `generated`, `shared` from a nested run, `scripted`, already `stored`,
        and `failed`, which are missing until the same call is made again. With `dry_run` nothing is loaded or
        written, and the rows give the most turns to `generate` and the window needed. `shard` is (index from
        0, count). `progress` is called with the turns done, the turns to do and the tokens so far.
        """
        return self._do(ops.generating.run, locals())

    def fork(
        self,
        run: str,
        *,
        name: str,
        edit: FilePath | Callable[..., str | None] | None = None,
        plant: str | Sequence[str] | Mapping[int, str] | None = None,
        from_: Selectors = None,
        seat: str | Sequence[str] | Mapping[int, str] | None = None,
        mute: int | Sequence[int] | None = None,
        templates: Mapping[str, str] | None = None,
        judge: str | None = None,
        from_round: int | None = None,
        where: str | None = None,
        repeats: int = 1,
        seed: int | None = None,
        dry_run: bool = False,
        shard: tuple[int, int] = (0, 1),
        ray: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Table:
        """Change a stored run and generate what follows, with a control. The rows are those of `run`.

        `edit` is a table, or a function that gets each turn (and its `problem`, if it has that parameter)
        and returns a new text or None. `plant` and `seat` go by seat, as in `{0: "wrong"}`. `options` are
        `tags`, `models`, `protocol`, `kind`, `max_tokens` and `run`'s engine options.
        `effect` tests the result.
        """
        return self._do(ops.forking.fork, locals())

    @takes()
    def effect(
        self,
        runs: Selectors = None,
        *,
        metric: Spec | Sequence[Spec] | None = None,
        against: str | None = None,
        by: Columns = None,
        **options: Any,
    ) -> Table:
        """Each fork minus its control, or an added judge minus the plurality: a row per fork and metric.

        The metrics default to `followed` and `accuracy`. A fork's name stands for all its repeats. `against`
        names another fork: the means are then the two effects, on the problems that both forks have. `by`
        has tags or columns of `runs` that name the rows in place of the forks' names.
        """
        return self._do(ops.effects.effect, locals())

    def record(
        self,
        run: str,
        *,
        models: Sequence[str],
        protocol: str = "debate",
        rounds: int = 1,
        task: str | None = None,
        personas: Sequence[str | None] | None = None,
        temperatures: Sequence[float | None] | None = None,
        max_tokens: int | None = None,
        context: int | None = None,
        roles: Sequence[str] | None = None,
        irregular: bool = False,
        tags: Mapping[str, object] | None = None,
    ) -> AbstractContextManager[Recorder]:
        """Open a run, or resume it, for turns that you generate yourself. `models` has one name per seat.

        `protocol` is any name. With `irregular`, or with a judge or a tool among `roles`, a problem may hold
        any turns, and is finished by `end()`. A turn is on disk within a second of `turn()`, and for
        certain when `flush()` returns.
        """
        return self._do(ops.recording.record, locals())

    def import_(
        self,
        files: FilePath | Sequence[FilePath],
        *,
        name: str | None = None,
        protocol: str | None = None,
        task: str | None = None,
        models: str | Sequence[str] = (),
        personas: str | Sequence[str] = (),
        tags: Mapping[str, object] | None = None,
        reference: FilePath | None = None,
        from_: str | None = None,
        columns: Mapping[str, str] | None = None,
        kind: Spec | None = None,
    ) -> list[dict[str, Any]]:
        """Add the runs in some files or folders, all or none. Returns a row per run.

        Each file's format is told from its content unless `from_` names it. `models` and `personas` fill
        the seats in speaking order, and repeat if there are fewer. A run that is already stored adds nothing.
        `reference` is a biography task file, whose texts `judge` needs. `columns` says which of a table's
        columns holds each of ours, as in `{"completion": "responses"}`.
        """
        return self._do(ops.importing.import_, locals())

    def export(
        self, runs: Selectors = None, *, output: FilePath, to: str = "turns", force: bool = False
    ) -> Path:
        """Write runs as a turns table (`.parquet`, `.jsonl` or `.csv`), or one run as Du et al.'s JSON.

        The table imports again unchanged. The file appears whole or not at all, and without `force` replaces
        only an earlier export. Returns its path.
        """
        return self._do(ops.exporting.export, locals())

    @takes()
    def measure(
        self,
        runs: Selectors = None,
        *,
        metric: Spec | Sequence[Spec] = "accuracy",
        by: Columns = None,
        solo: Selectors = None,
        side: str | None = None,
        judges: Sequence[str] | None = None,
        **options: Any,
    ) -> Table:
        """Each metric's mean and interval: a row for each `by` group (by default each run) and metric.

        A `metric` is a name, `file.py:function`, or a function from a scope to its values. `by` takes tags,
        columns of `runs`, meta keys and `round`, and for a metric of turns `agent`, `role` and labels.
        """
        return self._do(ops.measuring.measure, locals())

    @takes("where", "parser")
    def flips(
        self,
        runs: Selectors = None,
        *,
        solo: Selectors = None,
        by: Columns = (),
        by_problem: bool = False,
        **options: Any,
    ) -> Table:
        """Count the agents whose last answer differs from their first, or list them with `by_problem`.

        `by` splits the counts by a column of turns or problems, or by round, each against the round before.
        """
        return ops.dynamics.flips(
            self._handle.scope(runs, **options), solo=solo, by=by, by_problem=by_problem
        )

    @takes(without=("round",))
    def rounds(self, runs: Selectors = None, **options: Any) -> Table:
        """The vote's accuracy in each round, and the share of problems on which all seats agree."""
        from mad_store.analysis.measures.accuracy import rounds

        return rounds(self._handle.scope(runs, **options))

    @takes("where", "parser")
    def influence(
        self, runs: Selectors = None, *, solo: Selectors = None, adoption: bool = False, **options: Any
    ) -> Table:
        """How often each side's standalone answer prevailed. Or `adoption`: who took over whose answer."""
        return ops.dynamics.influence(self._handle.scope(runs, **options), solo=solo, adoption=adoption)

    @takes()
    def rescue(self, runs: Selectors = None, *, solo: Selectors = None, **options: Any) -> Table:
        """Each team's accuracy minus its best member's solo accuracy, and the gap between its members."""
        from mad_store.analysis.measures.influence import by_team

        return by_team(self._handle.scope(runs, **options), solo)

    @takes("where", "parser")
    def audit(self, runs: Selectors = None, *, by_round: bool = False, **options: Any) -> Table:
        """Count overflowed, truncated, unparsed and empty turns, and show what they did to the accuracy.

        `passed` is false for a run with overflowed, truncated, empty or missing turns, or unknown overflow.
        """
        from mad_store.analysis.measures.audit import audit

        return audit(self._handle.scope(runs, **options), by_round=by_round)

    @takes("where", "parser")
    def cost(
        self,
        runs: Selectors = None,
        *,
        by: Columns = (),
        baseline: str | None = None,
        by_problem: bool = False,
        **options: Any,
    ) -> Table:
        """Generations, tokens, seconds and words per turn, with ratios per problem to a `baseline` run."""
        return self._do(ops.dynamics.cost, locals())

    @takes(sides=True)
    def compare(
        self,
        a: Selectors,
        b: Selectors,
        *,
        pair: Columns,
        by: Columns = None,
        cluster: str | None = None,
        metric: Spec = "accuracy",
        prefer: str | None = None,
        bootstrap: bool = False,
        by_cell: bool = False,
        match: Match | None = None,
        data: FilePath | None = None,
        solo: Selectors = None,
        side: str | None = None,
        judges: Sequence[str] | None = None,
        **options: Any,
    ) -> Table:
        """Test B minus A over cells that agree on the `pair` columns: a row for each `by` group.

        `rule_a`, `round_b` and their like are for A or B alone. `match="id"` pairs problems by their id and
        not their question. With `data`, the cells are the rows of that file.
        """
        return self._do(ops.comparing.compare, locals())

    @takes()
    def trend(
        self,
        over: str,
        runs: Selectors = None,
        *,
        within: Columns,
        by: Columns = None,
        metric: Spec = "accuracy",
        prefer: str | None = None,
        data: FilePath | None = None,
        solo: Selectors = None,
        side: str | None = None,
        judges: Sequence[str] | None = None,
        **options: Any,
    ) -> Table:
        """The mean Spearman correlation of a metric with the numeric tag, column or meta key `over`.

        A stratum is the cells that agree on `within` and `by`. There is a row for each `by` group.
        """
        return self._do(ops.comparing.trend, locals())

    @takes()
    def summary(
        self,
        runs: Selectors = None,
        *,
        rows: str = "task",
        columns: str | None = None,
        pair: Columns = None,
        arms: Columns = None,
        metric: Spec = "accuracy",
        prefer: str | None = None,
        bootstrap: bool = False,
        data: FilePath | None = None,
        solo: Selectors = None,
        side: str | None = None,
        judges: Sequence[str] | None = None,
        **options: Any,
    ) -> Table:
        """A metric's mean for each value of `rows` and each arm, with its difference from the baseline.

        Arms are the values of `columns` (default: `arm`, else `protocol`). `arms` picks and orders them,
        and the first is the baseline (default: `solo`). Cells pair on `pair` (default: `team`, else `model`).
        With `bootstrap` the intervals are the papers'.
        """
        return self._do(ops.comparing.summary, locals())

    @takes()
    def fit(
        self,
        formula: str,
        runs: Selectors = None,
        *,
        family: Family | None = None,
        level: Level | None = None,
        data: FilePath | None = None,
        solo: Selectors = None,
        side: str | None = None,
        judges: Sequence[str] | None = None,
        **options: Any,
    ) -> Table:
        """Fit an lme4 formula: a row for each coefficient and each standard deviation.

        Variables are tags, columns of `runs`, meta keys, labels and metrics. A row is a cell, a problem of
        a run or a turn: the coarsest that has them all. `family` is binomial for a yes or no, else gaussian.
        """
        return self._handle.table(self._do(ops.fitting.fit, locals()), ops.fitting.fits.COLUMNS)

    def personas(
        self,
        *,
        size: int,
        model: str | None = None,
        embedder: str | None = None,
        embeddings: str | Path | None = None,
        pool: str | Path | None = None,
        objective: str = "maxdet",
        ladder: bool = False,
        against: str | Path | None = None,
    ) -> Table:
        """The most diverse team of personas, or a ladder from the least to the most. It needs no store.

        `against` is another objective, model or .npy file; the result is then their agreement.
        """
        return self._do(ops.designing.personas, locals())

    @takes("where", "parser")
    def teams(
        self,
        runs: Selectors = None,
        *,
        output: str | Path | None = None,
        triples: int | None = None,
        pairs: int | None = None,
        quads: int | None = None,
        strong: float = 0.85,
        mid: float = 0.60,
        lineages: Mapping[str, str] | None = None,
        seed: int = 0,
        tasks: Sequence[str | Path] | None = None,
        limit: int | None = None,
        rounds: int = 3,
        by_model: bool = False,
        **options: Any,
    ) -> Table:
        """Draw mixed-model teams from the models of solo runs, and write them to `output` as a study.

        A count of None is the paper's (80, 15 and 20), or as many as the models allow. Returns a row per
        team, or `by_model` each model's accuracy, tier, lineage and appearances.
        """
        return self._do(ops.designing.teams, locals())

    def label(
        self,
        runs: Selectors = None,
        *,
        name: str,
        from_: FilePath | None = None,
        function: str | Callable[..., Any] | None = None,
        batch: int | None = None,
        model: str | None = None,
        prompt: str | None = None,
        choices: str | Sequence[str] | None = None,
        round: int | None = None,
        shard: tuple[int, int] = (0, 1),
        progress: Progress | None = None,
        **options: Any,
    ) -> Table:
        """Attach a number or a text to each turn, as the column `name` of `turns`.

        The values come `from_` a file, from a `function` that takes a list of turns, or from a `model` that
        answers `prompt` with one of `choices`. `options` are `max_tokens`, `temperature`, `ray` and fields
        of ModelSpec, such as `base_url`. A row per run counts the turns now `labelled`, left `null`, and
        done `earlier`.
        """
        return self._do(ops.labelling.label, locals())

    def agreement(self, a: str, b: str, runs: Selectors = None, *, by: str | Sequence[str] = ()) -> Table:
        """Cohen's kappa between two labels, over the turns that have both. Copies of a turn count once."""
        return self._do(ops.agreement.agreement, locals())

    def judge(
        self,
        runs: Selectors = None,
        *,
        models: Sequence[str],
        base_url: str | Sequence[str] | None = None,
        vendors: Mapping[str, str] | None = None,
        name: str | None = None,
        max_tokens: int = 4096,
        temperature: float = 0.0,
        shard: tuple[int, int] = (0, 1),
        ray: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Table:
        """Have each model label the claims and the reference facts of every final biography.

        Only missing verdicts are made. `options` are further fields of ModelSpec, such as `context`.
        `name` stores a single judge's verdicts under another name. Returns a row per judge.
        """
        return self._do(ops.judging.judge, locals())

    @takes("where")
    def factuality(
        self,
        runs: Selectors = None,
        *,
        judges: Sequence[str] | None = None,
        vendors: Mapping[str, str] | None = None,
        by_problem: bool = False,
        agreement: bool = False,
        disagreements: bool = False,
        **options: Any,
    ) -> Table:
        """Precision and recall from stored verdicts: per run, for each judge and the vendor-balanced `panel`.

        `judges` narrows the panel. The other views are a row per subject, Cohen's kappa for each two judges,
        and the claims on which judges differ.
        """
        return self._do(ops.factuality.factuality, locals())

    def runs(self, runs: Selectors = None) -> Table:
        """A row per run, by name."""
        return self._handle.scope(runs).runs.order_by("run")

    @takes()
    def show(
        self,
        run: str,
        problem: str | int | Sequence[str | int] | None = None,
        *,
        prompts: bool = False,
        only: str | Sequence[str] = (),
        search: str | None = None,
        limit: int | None = None,
        solo: Selectors = None,
        **options: Any,
    ) -> Table:
        """A run's turns in order, each with its problem, its labels and its round's vote.

        `only` keeps the problems that pass every filter named: wrong, right, ties, harmful, corrective,
        overflow, truncated or unparsed. `search` keeps those that hold a text. `prompts` adds `messages`,
        rebuilt and checked against their hash.
        """
        return self._do(ops.showing.show, locals())

    @takes(sides=True)
    def diff(
        self,
        a: str,
        b: str,
        *,
        problem: str | int | None = None,
        by_problem: bool = False,
        prompts: bool = False,
        match: Match | None = None,
        metric: Spec | None = None,
        **options: Any,
    ) -> Table:
        """One row: how B's votes differ from A's on the problems that both have.

        `problem` adds that problem's turns as `turns_a` and `turns_b`. `by_problem` gives a row per paired
        problem instead. With a `metric`, the row holds its two means and their paired difference.
        """
        return self._do(ops.diffing.diff, locals())

    @takes(sides=True)
    def review(
        self,
        a: str,
        b: str,
        *,
        problem: str | int | None = None,
        limit: int = 10,
        prompts: bool = False,
        match: Match | None = None,
        **options: Any,
    ) -> Review:
        """All of a diff at once: its row, its paired problems, the settings that differ, and some turns.

        The turns are those of `problem`, or else, without text, of `limit` fixed and `limit` broken ones.
        """
        return self._do(ops.diffing.review, locals())

    @takes("where", "parser", "rule", "round")
    def view(self, runs: Selectors = None, *, follow: bool = False, **options: Any) -> None:
        """Browse runs in the terminal, full screen, until the reader quits."""
        from mad_store.viewer import view

        view(self, runs, follow=follow, **options)

    @takes("where", "parser")
    def report(
        self,
        runs: Selectors = None,
        *,
        output: FilePath = "report.html",
        figures: FilePath | None = None,
        figure_format: str = "pdf",
        title: str | None = None,
        by: str | Sequence[str] = (),
        text: bool = True,
        solo: Selectors = None,
        **options: Any,
    ) -> Path:
        """Write a self-contained HTML page, and return its path.

        `figures` is a folder in which to save each figure too. `by` slices the results by tags or by keys of
        the problems' `meta`. Without `text` the page has no questions or transcripts.
        """
        from mad_store.report.writing import write

        files: dict[str, Any] = {"output": output, "figures": figures, "figure_format": figure_format}
        return write(self, runs, **files, title=title, by=by, text=text, solo=solo, **options)

    def tag(
        self, runs: Selectors, tags: Mapping[str, object] | None = None, *, remove: Sequence[str] = ()
    ) -> Table:
        """Set or remove tags, and return each run's tags."""
        return ops.upkeep.tag(self._handle, runs, tags, remove=remove)

    def retract(self, runs: Selectors = None, *, reason: str = "", undo: bool = False) -> Table:
        """Withdraw runs from every view and analysis, or bring them back. Nothing is deleted.

        Returns the runs that now stand retracted. Without `runs` it changes nothing.
        """
        return ops.upkeep.retract(self._handle, runs, reason=reason, undo=undo)

    def verify(self) -> Table:
        """Check every checksum, key and prompt hash. Returns a row per fault, so none for a sound store."""
        return ops.upkeep.verify(self._handle)

    def compact(self) -> Table:
        """Seal crashed writers' journals and merge small files. Counts the live files before and after."""
        return ops.upkeep.compact(self._handle)

    def merge(
        self, *others: FilePath, rename: Mapping[str, str] | None = None, leave_out: str | Sequence[str] = ()
    ) -> Table:
        """Add what other stores hold and this one lacks, all or nothing. Returns what each run gained.

        `rename` and `leave_out` name runs, labels, readings or judges of the other stores. With no other
        store, it unites the two histories that this one holds after a copy was put over it.
        """
        return ops.upkeep.merge(self._handle, *others, rename=rename, leave_out=leave_out)

    def example(self, name: str = "smollm2") -> Table:
        """Add the runs of a study that ships with the package: `smollm2` or `first-speaker`."""
        return ops.upkeep.example(self._handle, name)
