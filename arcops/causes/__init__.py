"""What makes an agent inconsistent, for few model calls: `reach`, `why`, and the `plan` of an experiment's cost.

`reach` replays a tape with a site redrawn, which is free. `why` runs a pilot, and takes each pair of runs that parted
as a `case`: it swaps their draws at random and makes only the one step's call. `search` decides what to spend on next,
`evidence` when enough has been seen, and `fixes` what to change.
"""
