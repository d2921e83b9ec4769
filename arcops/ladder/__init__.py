"""The ladder: close the sources in order, and measure what each one cost.

`plan` says what to run. `schedule` runs it, one `trial` at a time, into a `journal` for each input. `measure` reads
those back one input at a time, `checks` says whether the figures can be trusted, and `advice` puts the `result`
into words.
"""
