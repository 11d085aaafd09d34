"""The list of runs: live ones on top, with filters that live in the address."""
