"""Print four-option sums as CSV: `python sums.py 80 1 > sums.csv` makes 80 from the seed 1."""

import csv
import random
import sys

count, seed = map(int, sys.argv[1:])
chance, rows = random.Random(seed), {}
while len(rows) < count:
    a, b, c = (chance.randrange(1, 50) for _ in range(3))
    right = a + b - c
    # A sign or a step gone wrong, a lost carry, or a miscount.
    slips = {-right, a + b + c, a + b, a - b + c, right - 10, right + 10, right - 1, right + 1} - {right}
    options = [right, *chance.sample(sorted(slips), 3)]
    chance.shuffle(options)
    rows[f"What is {a} + {b} - {c}?"] = [*options, "ABCD"[options.index(right)]]

table = csv.writer(sys.stdout, lineterminator="\n")
table.writerow(["question", "A", "B", "C", "D", "gold"])
table.writerows([question, *row] for question, row in rows.items())
