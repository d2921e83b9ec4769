"""The one way in which an agent is run by name, again and again.

A command writes an Experiment (`experiments`), which says how one run is answered and what is reported of it, and hands
jobs to a Runner (`jobs`). A `target` runs in a `worker` process, whose far side is `serve`.
"""
