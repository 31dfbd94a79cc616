"""What a fork records beside `parent` and `change`, so that it needs no other run to be read or forked."""

CONTROL = "control"
"""The `change` of a fork's control."""

DRAWS, COURSE, EDITS, PICKED = "fork.draws", "fork.course", "fork.edits", "fork.picked"
"""In its settings: the source of the seeds, which only a fork and its control share; what it and its
forebears changed in each round; a hash of its edits; and whether its problems were picked by outcome."""

NAME, REPEAT = "fork", "repeat"
"""Its tags: the name that all its repeats and controls have, and which repeat it is."""
