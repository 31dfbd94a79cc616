"""What the commands print. Nothing here reads a flag.

A result goes through `output.emit`, which spells its values (`cells`), fits them to the width (`layout`) or
escapes them (`escaping`), and writes them (`terminal`). `listing`, `replay`, `review` and `transcripts` are
the screens that are more than a table, drawn with `grid`, `turns` and `marked`.
"""
