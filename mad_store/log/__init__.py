"""The store on disk. It knows nothing of analysis.

A `writer` appends to a `journal`, which `compaction` seals into `parts`; `staging` publishes new files in the
`manifest`, after `admission` has checked them. Readers take a `snapshot`, and read it through `checked`.
`merging` takes in whole runs, with `agreement`, `amendments` and `renaming`. `strays`, `divergence` and
`uniting` deal with one copy of a store that was put over another.
"""
