"""From what the user asked for to the runs that will be recorded.

`flags` reads the options of `mad run` and `studies` a study file, which `crossing` and `lineups` multiply
out. Both ways end in `designs`. `planning` makes `plans` of those, and `seating` consults the models for it.
A fork has its own way to its plans: `changes` and `edits` read it, `fork_arms` crosses a study's, and `forks`
plans it.
"""
