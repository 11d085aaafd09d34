"""Everything that a live run stores goes through here: one group commit at a time, then watchers are woken."""
