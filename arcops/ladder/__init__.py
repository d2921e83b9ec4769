"""The ladder: close the sources in order, and measure what each one cost.

`plan` says what to run. `climb` runs it, one `trial` at a time, into a `journal`. `measure` reads that back one input
at a time, with `tally`, `flips`, `cascade`, `band` and `leaks`, and `advice` puts the `result` into words.
"""
