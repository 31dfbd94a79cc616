"""The definitions of votes as plain loops over `tests.random_stores.Run`: the reference for the queries."""

import math
from collections import defaultdict
from decimal import Decimal
from statistics import mean

from tests.random_stores import equal


def turns_of(run, problem):
    return [turn for turn in run.turns if turn.problem == problem.id]


def last_round(run, problem):
    """None if the problem cannot be voted on at all."""
    turns = turns_of(run, problem)
    if not run.complete:
        return run.rounds if len(turns) == len(run.seats) * run.rounds else None
    return max((turn.round for turn in turns), default=None)


def skill(turn, run, calibration, in_sample):
    draws = {}
    for other in calibration or [run]:
        for t in other.turns:
            voter = (t.model, t.persona, other.task) == (turn.model, turn.persona, run.task)
            if voter and t.unaided and t.correct is not None and (in_sample or t.problem != turn.problem):
                draws[t.origin or other.name, t.problem, t.agent, t.round] = t.correct
    return mean(draws.values())


def dawid_skene(run, round, options):
    """Each voter's p, by EM over the ballots of one round."""
    tasks = [
        (camps(turns), len(problem.choices or ()) or options)
        for problem in run.problems
        if (last := last_round(run, problem))
        and len(turns := [t for t in turns_of(run, problem) if t.round == (round or last)]) == len(run.seats)
    ]
    beliefs = [[len(camp) / sum(map(len, found)) for camp in found] for found, _ in tasks]
    p = {}
    for _ in range(200):
        credit = defaultdict(list)
        for (found, _), belief in zip(tasks, beliefs, strict=True):
            for camp, chance in zip(found, belief, strict=True):
                for turn in camp:
                    credit[turn.model, turn.persona].append(chance)
        before, p = p, {voter: min(max(sum(own) / len(own), 0.02), 0.98) for voter, own in credit.items()}
        if before and all(abs(p[voter] - before[voter]) < 1e-6 for voter in p):
            break
        beliefs = []
        for found, k in tasks:
            # The chance of these ballots if each answer is the truth, or else one that nobody gave.
            *likely, other = (
                math.prod(
                    p[turn.model, turn.persona]
                    if camp is truth
                    else (1 - p[turn.model, turn.persona]) / (k - 1)
                    for camp in found
                    for turn in camp
                )
                for truth in [*found, None]
            )
            beliefs.append([one / (sum(likely) + other * max(k - len(found), 0)) for one in likely])
    return p


def weigher(rule, run, problem, calibration=None, in_sample=False, options=10, inferred=None):
    def weight(turn):
        if callable(rule):
            return rule(turn)
        if rule == "confidence":
            return turn.confidence
        if rule not in ("accuracy", "log-odds", "log-odds-multiclass", "dawid-skene"):
            return 1
        p = inferred[turn.model, turn.persona] if inferred else skill(turn, run, calibration, in_sample)
        if rule == "accuracy":
            return p
        p = min(max(p, 0.02), 0.98)
        others = (len(problem.choices or ()) or options) - 1 if rule != "log-odds" else 1
        return math.log(p * others / (1 - p))

    return weight


def camps(turns):
    """The ballots of each answer, each camp in order of seat."""
    ballots = [turn for turn in turns if turn.answer is not None]
    ballots.sort(key=lambda turn: turn.answer if turn.answer.isalpha() else Decimal(turn.answer))
    found = []
    for ballot in ballots:
        if found and equal(found[-1][-1].answer, ballot.answer):
            found[-1].append(ballot)
        else:
            found.append([ballot])
    return [sorted(camp, key=lambda turn: (turn.agent, turn.round)) for camp in found]


def decide(turns, seats, problem, rule, ties="first", weight=lambda turn: 1):
    tie = False
    if rule == "oracle":
        leaders = sorted((turn for turn in turns if turn.correct), key=lambda turn: turn.agent)[:1]
    else:
        least = {"majority": seats // 2 + 1, "unanimous": seats, "at-least(0.5)": seats / 2}.get(rule, 0)
        totals = [(sum(map(weight, camp)), camp) for camp in camps(turns) if len(camp) >= least]
        if rule == "best-of(confidence)":
            best = max((turn.confidence for _, camp in totals for turn in camp), default=None)
            totals = [(1, top) for _, camp in totals if (top := [t for t in camp if t.confidence == best])]
        level = [camp for total, camp in totals if total >= max(total for total, _ in totals) - 1e-9]
        tie = len(level) > 1
        speakers = ([turn for turn in camp if weight(turn)] or camp * (not tie) for camp in level)
        leaders = sorted((camp[0] for camp in speakers if camp), key=lambda turn: (turn.agent, turn.round))
    winner = None if not leaders or (tie and ties == "wrong") else leaders[0]
    result = {"answer": winner and winner.answer, "tie": tie, "correct": None, "score": None, "split": None}
    if problem.gold is not None:
        result["correct"] = bool(winner and winner.correct)
        result["split"] = mean(turn.correct for turn in leaders) if leaders else 0
        result["score"] = result["split"] if ties == "split" else float(result["correct"])
    return result


def affected(turns):
    flags = [flag for turn in turns for flag in (turn.overflow, turn.truncated)]
    return True if any(flags) else None if None in flags else False


def votes(run, rule=None, round=None, ties="first", **learning):
    """The vote of each problem that is not left out, by the problem's id."""
    rule = rule or ("majority" if run.protocol == "sequential" else "plurality")
    found = {}
    if rule == "dawid-skene":
        learning["inferred"] = dawid_skene(run, round, learning.get("options", 10))
    for problem in run.problems:
        last = last_round(run, problem)
        voted = last and (round or last)
        so_far = [turn for turn in turns_of(run, problem) if voted and turn.round <= voted]
        turns = [turn for turn in so_far if turn.round == voted]
        if len(turns) == len(run.seats):
            weight = weigher(rule, run, problem, **learning)
            found[problem.id] = decide(
                so_far if rule == "all-rounds" else turns, len(turns), problem, rule, ties, weight
            ) | {
                "round": voted,
                "affected": affected(so_far),
                "unanimous": [*map(len, camps(turns))] == [len(turns)],
            }
    return found


def known(values):
    return [value for value in values if value is not None]


def average(values):
    return mean(found) if (found := known(values)) else None


def count(values):
    """Of the values that are known; None if none is."""
    return sum(found) if (found := known(values)) else None


def total(values):
    """None if any value is unknown."""
    values = list(values)
    return None if None in values else sum(values)


def summary(run, found):
    found = list(found.values())
    return {
        "problems": len(found),
        "accuracy": average(vote["score"] for vote in found),
        "accuracy_split": average(vote["split"] for vote in found),
        "left_out": len(run.problems) - len(found),
        "affected": count(vote["affected"] for vote in found),
    }


def rows_of(table):
    return table.to_pyarrow().to_pylist()


def assert_rows(rows, expected):
    """The rows, or a table's, equal the expected ones, in order, in every column that those have."""
    rows = rows if isinstance(rows, list) else rows_of(rows)
    assert len(rows) == len(expected), (rows, expected)
    for row, wanted in zip(rows, expected, strict=True):
        for name, value in wanted.items():
            close = (
                isinstance(value, float)
                and row[name] is not None
                and math.isclose(row[name], value, abs_tol=1e-9)
            )
            assert close or row[name] == value, (name, row, wanted)


def tokens(turns):
    return total(count for turn in turns for count in (turn.prompt_tokens, turn.completion_tokens))


def default_rule(run):
    return "majority" if run.protocol == "sequential" else "plurality"
