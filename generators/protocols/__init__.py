"""Protocols: who speaks when, and what each prompt holds.

`table` is what a protocol is written against, `play` runs one over a problem, and `messages` fills in its
prompts. `methods` has ours, a file each, and `catalogue` finds one by name.
"""
