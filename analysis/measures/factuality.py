"""From verdicts to precision and recall, and how far the judges agree."""

import ibis
from ibis import Table, _

from mad_store.analysis.measures.columns import by_problem_id
from mad_store.analysis.progress import finished
from mad_store.analysis.scope import PROBLEM, Scope
from mad_store.analysis.stats.agreement import kappa

METRICS = ("precision", "strict_precision", "recall")
PANEL = "panel"
LABELS = ("supported", "contradicted", "unverifiable")
ESSAY = (*PROBLEM, "agent")

_RATES = (*METRICS, "verifiable_recall")
_OF_ESSAYS = ("essays", "refusals", "empty", "claims", "facts")
_OF_JUDGE = (*LABELS, "unparsed", "unjudged")
_CLAIM = (*ESSAY, "direction", "position")


def final_essays(scope: Scope) -> Table:
    """The debaters' last turns on each essay problem that its run has finished."""
    problems = scope.problems.filter(_.kind == "essay").select(
        *PROBLEM, "position", "reference", subject=_.question.coalesce(_.problem)
    )
    turns = finished(scope).filter(_.ballot)
    last = turns.group_by(*PROBLEM).aggregate(round=_["round"].max())
    return (
        turns.semi_join(last, [*PROBLEM, "round"])
        .join(problems, PROBLEM)
        .select(
            *ESSAY,
            "problem_key",
            "position",
            "subject",
            "reference",
            "completion",
            affected=_.overflow | _.truncated,
        )
    )


def _share(part: ibis.Value, whole: ibis.Value) -> ibis.Value:
    return part / whole.nullif(0)


def by_judge(essays: Table, verdicts: Table, judges: Table) -> Table:
    """A row per run, subject and judge. Its rates are NULL until the judge has labelled all of it.

    They stay NULL in a direction whose verdicts are all unparsed.
    `essays` has each final turn's numbers of `claims` and `facts`. `judges` has each judge's `vendor`.
    """
    subjects = essays.group_by(*PROBLEM, "problem_key").aggregate(
        essays=_.count(),
        refusals=_.count(where=_.refused),
        empty=_.count(where=(_.claims == 0) & ~_.refused),
        claims=_.claims.sum(),
        facts=_.facts.sum(),
        needed=(_.claims + (_.claims > 0).ifelse(_.facts, 0)).sum(),
        affected=_.affected.any(),
    )
    tallies = {label: (_.direction == "claims") & (_.label == label) for label in LABELS} | {
        "recalled": (_.direction == "facts") & (_.label == "supported"),
        "denied": (_.direction == "facts") & (_.label == "contradicted"),
        "facts_labelled": (_.direction == "facts") & _.label.notnull(),
        "unparsed": _.label.isnull(),
        "given": _.label.isnull() | _.label.notnull(),
    }
    counts = verdicts.group_by(*PROBLEM, "judge").aggregate(
        **{name: _.count(where=condition) for name, condition in tallies.items()}
    )
    rows = subjects.cross_join(judges).left_join(counts, [*PROBLEM, "judge"])
    rows = rows.select(*subjects.columns, *judges.columns, **{name: _[name].fill_null(0) for name in tallies})
    # Refusals need no verdict. Alone, in a run that the judge has not begun, they would pass for its result.
    run = ibis.window(group_by=["run", "judge"])
    only_refusals = _.needed.sum().over(run) == 0
    begun = (_.given.sum().over(run) > 0) | only_refusals
    heard = (_.facts_labelled.sum().over(run) > 0) | only_refusals
    rows = rows.mutate(
        unjudged=ibis.greatest(_.needed - _.given, 0),
        judged=(_.given >= _.needed) & begun,
        has_precision=sum(_[label] for label in LABELS) > 0,
        has_recall=(_.facts_labelled > 0) | ((_.needed == 0) & heard),
    )
    rates = {
        "precision": _share(rows.supported, rows.supported + rows.contradicted),
        "strict_precision": rows.has_precision.ifelse(_share(rows.supported, rows.claims), None),
        "recall": rows.has_recall.ifelse(_share(rows.recalled, rows.facts), None),
        "verifiable_recall": _share(rows.recalled, rows.recalled + rows.denied),
    }
    return rows.select(
        *(*PROBLEM, "problem_key", "judge", "vendor", "judged", "affected", *_OF_ESSAYS, *_OF_JUDGE),
        **{name: rows.judged.ifelse(rate, None) for name, rate in rates.items()},
    )


def with_panel(rows: Table) -> Table:
    """Add each subject's vendor-balanced row, whose rates are NULL until every judge has labelled it."""
    subject = (*PROBLEM, "problem_key", "affected", *_OF_ESSAYS)
    panel = rows
    for keys in ((*subject, "vendor"), subject):
        panel = panel.group_by(*keys).aggregate(
            judged=_.judged.all(),
            **{name: _[name].sum() for name in _OF_JUDGE},
            **{name: _.judged.all().ifelse(_[name].mean(), None) for name in _RATES},
        )
    return rows.union(
        panel.mutate(judge=ibis.literal(PANEL), vendor=ibis.null("string")).select(*rows.columns)
    )


def by_problem(rows: Table) -> Table:
    rows = rows.filter(_.judged).select(
        "run",
        "judge",
        "vendor",
        "problem",
        "problem_key",
        *_RATES,
        *_OF_ESSAYS,
        *LABELS,
        "unparsed",
        "affected",
    )
    return rows.order_by("run", *by_problem_id(rows), _.judge == PANEL, "judge")


def by_run(rows: Table) -> Table:
    """Every subject weighs the same, however much was written about it."""
    rows = rows.group_by("run", "judge", "vendor").aggregate(
        problems=_.count(where=_.judged),
        **{name: _[name].mean() for name in _RATES},
        **{name: _[name].sum() for name in (*_OF_ESSAYS, *_OF_JUDGE)},
        verifiable_problems=_.precision.count(),
        affected=_.count(where=_.affected),
    )
    return rows.order_by("run", _.judge == PANEL, "judge")


def agreement(verdicts: Table) -> Table:
    """Cohen's kappa per pair of judges and direction, over the claims to which both gave a label."""
    a, b = (verdicts.select(*_CLAIM, **{f"judge_{side}": "judge", f"label_{side}": "label"}) for side in "ab")
    keys = ["judge_a", "judge_b", "direction"]
    return kappa(a.join(b, [*_CLAIM, a.judge_a < b.judge_b]), "label_a", "label_b", keys).order_by(keys)


def disagreements(verdicts: Table) -> Table:
    """The claims that got more than one label, with the judges who gave each."""
    claims = verdicts.group_by(*_CLAIM, "claim").aggregate(
        labels=_.label.nunique(),
        **{label: _.judge.group_concat(", ", where=_.label == label, order_by=_.judge) for label in LABELS},
    )
    claims = claims.filter(_.labels > 1).drop("labels")
    return claims.order_by("run", *by_problem_id(claims), *_CLAIM[2:])
