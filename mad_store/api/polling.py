"""What every method that holds a vote does first: select the runs, read the options, check the weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mad_store.api.core import Core
from mad_store.schemas.errors import DamageError, MadError, near

if TYPE_CHECKING:
    from ibis import Table

    from mad_store.analysis.ballots import Round, Selection
    from mad_store.analysis.own_rules import Rules
    from mad_store.analysis.views import Views
    from mad_store.analysis.votes import Method, Ties
    from mad_store.api.core import Selectors

BATCH = 1_000_000
"""The turns analysed at once."""


class Polling(Core):
    def _select(self, runs: Selectors, parser: str | None) -> Selection:
        return self._surveyed(self._scope(runs, parser=parser))

    def _surveyed(self, views: Views) -> Selection:
        from mad_store.analysis.ballots import Selection, survey

        return Selection(views, *views.rows(views.sql(survey()))[0].values())

    def _in_batches(
        self,
        selection: Selection,
        parser: str | None,
        methods: Sequence[Method],
        analyse: Callable[[Selection], Table],
    ) -> Table:
        """`analyse`, whose rows come in order of run, in bounded memory.

        DuckDB holds all of a query's groups at once, so a large selection is computed now, in parts.
        """
        if selection.turns <= BATCH or any(method.rule.windowed for method in methods):
            return analyse(selection)
        parts = map(self._surveyed, selection.views.split())
        # A round is in range if any selected run has it.
        return selection.views.keep(analyse(part._replace(rounds=selection.rounds)) for part in parts)

    def _one(self, run: str, flag: str) -> Views:
        views = self._scope(run)
        if len(views.names) != 1:
            raise MadError(f'{flag} takes one run, and "{run}" selects {near(run, views.names)}. Name one.')
        return views

    def _methods(
        self,
        selection: Selection,
        rule: Rules = None,
        ties: Ties = "first",
        calibrate: Selectors = None,
        in_sample: bool = False,
        weight: str | None = None,
        options: int = 10,
        parser: str | None = None,
        *,
        several: bool = False,
    ) -> list[Method]:
        """One way to vote for each rule asked for, or else the runs' default."""
        from mad_store.analysis.own_rules import read_rules
        from mad_store.analysis.rules import default_rule
        from mad_store.analysis.votes import Method

        if ties not in ("first", "split", "wrong"):
            raise MadError(f'--ties takes first, split or wrong, not "{ties}".')
        if options < 2:
            raise MadError(f"--options is the number of possible answers, so at least 2, not {options}.")
        calibration = None if calibrate is None else self._scope(calibrate, parser=parser)
        rules = read_rules(rule, weight) or [default_rule(selection.rules)]
        if len(rules) > 1 and not several:
            raise MadError("This takes one rule. Give --rule or --weight, once; `mad vote` compares several.")
        return [Method(one, ties, calibration, in_sample, options) for one in rules]

    def _ballots(self, selection: Selection, method: Method, round: Round, *columns: str) -> Table:
        """The weighed ballots, once it is sure that each has a weight."""
        import duckdb

        from mad_store.analysis.votes import unweighable, weighed

        most = max(selection.rounds, default=1)
        if isinstance(round, int) and not 1 <= round <= most:
            raise MadError(f"There is no round {round}: the selected runs have rounds 1 to {most}.")
        try:
            cast = weighed(selection, method, round, columns)
            faults = self._may_lack_weights(selection, method) and self._rows(unweighable(cast))
        except DamageError:
            raise
        except (duckdb.Error, MadError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise MadError(f"The rule {method.rule.name} cannot be computed. {cause}. Change it.") from error
        if faults:
            raise MadError(_no_weight(faults[0], method))
        return cast

    def _may_lack_weights(self, selection: Selection, method: Method) -> bool:
        """A quick test that usually spares weighing every ballot twice."""
        from mad_store.analysis.rules import RULES
        from mad_store.analysis.skill import thin_voters

        rule = method.rule
        if rule not in RULES.values() or set(rule.reads) - {"skill", "options"}:
            return rule.weight is not None
        return "skill" in rule.reads and bool(
            self._rows(thin_voters(selection.views, method.calibration).limit(1))
        )

    def _poll(self, selection: Selection, method: Method, round: Round = None) -> Table:
        from mad_store.analysis.votes import decide

        return decide(self._ballots(selection, method, round), selection, method)

    def _votes(self, selection: Selection) -> Table:
        votes = self._poll(selection, self._methods(selection)[0], "each")
        final = (votes["round"] == votes["last"]).name("final")
        return votes.select(
            "run", "problem", "problem_key", "round", final, "rule", "answer", "correct", "tie"
        )


def _no_weight(ballot: dict[str, Any], method: Method) -> str:
    place = f'Run "{ballot["run"]}", problem "{ballot["problem"]}", agent {ballot["agent"]}'
    if ballot.get("skill", 0) is None:
        voter = f'model "{ballot["model"]}"' if ballot["model"] else "the unnamed model"
        voter += f' with persona "{ballot["persona"]}"' if ballot["persona"] else ""
        task = f' on task "{ballot["task"]}"' if ballot["task"] else ""
        where = f"the --calibrate runs{task}" if method.calibration else "this run"
        apart = "" if method.in_sample else ", apart from this problem"
        return (
            f"{place}: {voter} has no unaided turn with a gold answer in {where}{apart}, so its skill is "
            "unknown. Name runs of the same task that have some, such as its samples, with --calibrate RUNS."
        )
    unknown = [name for name in method.rule.reads if ballot[name] is None]
    cause = f"its {unknown[0]} is not recorded" if unknown else f"it comes to {ballot['weight']}"
    return (
        f"{place}: the rule {method.rule.name} gives this ballot no weight, since {cause}. "
        "Select other runs, or give such ballots a weight, as in --weight 'coalesce(confidence, 0.5)'."
    )
