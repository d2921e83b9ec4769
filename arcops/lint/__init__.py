"""The linter. It parses source and never imports it.

Each file is read once into a `summary`, and its syntax tree is dropped. `flow` then answers questions on demand over
all summaries: backwards, what an expression may be; and forwards, whether anything depends on its order.
The `checks` ask those questions about the names in `sources` and `observers`.

`linter` is the entry for the command, and `resolve` the entry for capture.
"""
