"""Calls by agents that run elsewhere. Their bytes pass through the gate, which watches them and translates nothing."""
