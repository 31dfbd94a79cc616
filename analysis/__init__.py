"""All that is derived from stored turns.

Every analysis starts from a `Scope` of runs, and takes its votes from `outcomes`. Votes are counted in NumPy
(`frames`); the rest is Ibis or SQL over `views`.
"""
