"""`mad report`: the public results of a `Store`, gathered on one page.

`runs` gathers each run's figures, and `conditions` groups the runs. `contrasts` picks what to compare,
`findings` asks the store to compare it, and `evidence` adds the problems behind each number. `series`,
`plots` and `figures` make the pictures, `page` the HTML, and `writing` the files.
"""
