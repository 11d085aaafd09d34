"""A run over HTTP: its page, its socket and its event stream."""
