"""Channels consumers: the runner, the event stream and the run view's socket."""
