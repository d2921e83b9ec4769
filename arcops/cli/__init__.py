"""The `arcops` command: one module a subcommand, each with `configure(parser)`, `run(args)` and `EXAMPLE`."""
