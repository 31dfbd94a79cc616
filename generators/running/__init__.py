"""From planned runs to their turns.

`generation` finds what the runs lack, reading their stored turns through `families`. `transcripts` makes a
job of each such turn once the turns that it sees are in, unless `copying` gives a fork its parent's.
`scheduler` sends the jobs to the engines.
"""
