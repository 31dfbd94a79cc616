"""Mixed-model teams: stratified by capability, with no lineage twice and every model used about as often."""

import logging
from collections.abc import Mapping, Sequence
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError

logger = logging.getLogger(__name__)

MAX_MODELS = 64
TIERS = {"S": "strong", "M": "mid", "W": "weak"}
COMPOSITIONS = tuple(map("".join, combinations_with_replacement(TIERS, 3)))

_KINDS = {"triple": (3, 80), "pair": (2, 15), "quad": (4, 20)}
"""Each kind's number of models, and how many such teams the paper has."""
_PASSES = 200
_CANDIDATES = 20_000  # A sample this large balances as well as all quads of a big pool.


class Member(NamedTuple):
    model: str
    accuracy: float
    tier: str
    lineage: str


class Roster(NamedTuple):
    name: str
    kind: str
    tiers: str
    doubled: str | None
    seats: list[str]


def tier(accuracy: float, *, strong: float, mid: float) -> str:
    accuracy = round(accuracy, 9)  # A mean of 0.85 may come out as 0.8499999999999999.
    return "S" if accuracy >= strong else "M" if accuracy >= mid else "W"


def listing(members: Sequence[Member]) -> str:
    return "".join(
        f"\n  {TIERS[member.tier]:6} {member.accuracy:6.1%}  {member.model} ({member.lineage})"
        for member in members
    )


def draw(
    members: Sequence[Member], wanted: Mapping[str, int | None], seed: int, *, needed: bool = True
) -> list[Roster]:
    """`wanted` counts teams by kind. None asks for the paper's number, or as many as the pool allows.

    That may be none, if the teams are not `needed`.
    """
    if len(members) > MAX_MODELS:
        raise MadError(f"There are {len(members)} models, and the limit is {MAX_MODELS}. Select fewer runs.")
    members = sorted(members, key=lambda member: (-member.accuracy, member.model))
    rosters = []
    for kind, count in wanted.items():
        if count == 0:
            continue
        # A stream per kind, so that asking for more of one leaves the others as they were.
        random = np.random.default_rng(draw_seed(seed, kind))
        groups = _candidates(members, kind)
        share = _share(members, kind, groups, count, needed)
        teams = _balance(members, kind, list(groups.values()), share, random) if share else []
        for number, team in enumerate(teams, 1):
            doubles = {"": []} if kind == "triple" else {"strong": team[:1], "weak": team[-1:]}
            for doubled, extra in doubles.items():
                seats = sorted(team + extra)
                name = "-".join(filter(None, (kind, f"{number:02}", doubled)))
                tiers = "".join(members[seat].tier for seat in seats)
                seated = [members[seat].model for seat in random.permutation(seats)]
                rosters.append(Roster(name, kind, tiers, doubled or None, seated))
    if needed and not rosters:
        raise MadError("No teams were asked for. Give --triples, --pairs or --quads a number above 0.")
    return rosters


def _candidates(members: Sequence[Member], kind: str) -> dict[str, list[tuple[int, ...]]]:
    """Every allowed team: triples by tier composition, other kinds in one group."""
    size = _KINDS[kind][0]
    groups: dict[str, list[tuple[int, ...]]] = {
        name: [] for name in (COMPOSITIONS if kind == "triple" else [""])
    }
    for team in combinations(range(len(members)), size):
        if len({members[seat].lineage for seat in team}) == size:
            groups["".join(members[seat].tier for seat in team) if kind == "triple" else ""].append(team)
    return groups


def _share(
    members: Sequence[Member],
    kind: str,
    groups: Mapping[str, list[tuple[int, ...]]],
    count: int | None,
    needed: bool,
) -> int:
    """How many teams each group gives."""
    size, usual = _KINDS[kind]
    if count is not None and (count < 0 or count % len(groups)):
        rule = (
            "a multiple of 10, to fill the ten tier compositions evenly" if kind == "triple" else "0 or more"
        )
        raise MadError(f"--{kind}s must be {rule}, not {count}.")
    most = min(map(len, groups.values()))
    share = (usual if count is None else count) // len(groups)
    if count is None and not most:
        share = 1  # Name only the groups that stand in the way of any draw.
    if share <= most:
        return share
    short = ", ".join(
        f"{len(teams)} of {name}".removesuffix(" of ") for name, teams in groups.items() if len(teams) < share
    )
    each, cuts = (" of each tier composition", "move --strong and --mid, ") if kind == "triple" else ("", "")
    cause = (
        f"Cannot draw {share} {kind}{'s' * (share > 1)}{each}. A {kind} takes {size} models of different "
        f"lineages, and these make only {short}. Add solo runs of more models, {cuts}correct a --lineage, "
        f"or give --{kind}s {most * len(groups)}."
    )
    if count is not None or (needed and not most):
        raise MadError(cause)
    logger.warning("%s Going on with %d, where the default is %d.", cause, most * len(groups), usual)
    return most


def _balance(
    members: Sequence[Member],
    kind: str,
    groups: list[list[tuple[int, ...]]],
    share: int,
    random: np.random.Generator,
) -> list[list[int]]:
    """Take `share` teams of each group, each time redrawing one from the least used models."""
    pools = [random.permutation(group)[: max(_CANDIDATES, share)] for group in groups]
    peers = np.array([member.tier if kind == "triple" else "" for member in members])
    uses = np.zeros(len(members), dtype=int)
    chosen: list[list[int]] = [[] for _ in pools]
    for _ in range(_PASSES):
        for pool, taken in zip(pools, chosen, strict=True):
            for _ in range(share):
                if len(taken) == share:
                    uses[pool[taken.pop(0)]] -= 1
                cost = uses[pool].sum(axis=1) + random.random(len(pool))  # The fraction only breaks ties.
                cost[taken] = np.inf
                taken.append(int(cost.argmin()))
                uses[pool[taken[-1]]] += 1
        spread = max(np.ptp(uses[peers == peer]) for peer in set(peers))
        if spread <= 1:
            break
    else:
        among = "Models of one tier" if kind == "triple" else "Models"
        logger.warning(
            "%s differ by up to %d in their number of %ss: lineages limit the choice.", among, spread, kind
        )
    return [team for pool, taken in zip(pools, chosen, strict=True) for team in sorted(pool[taken].tolist())]
