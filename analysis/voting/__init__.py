"""Votes: the rules, the count, and the tables that show them.

To follow `mad vote`: `choosing` gives each run one of the `rules`, `polls` finds each vote's ballots,
`weighing` applies the rule to them, `deciding` finds the winners, and `accuracy` totals those.
"""
