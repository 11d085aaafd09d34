"""Notices: `causes` stores them, `courier` sends each at least once, and `wire` is what a receiver gets."""
