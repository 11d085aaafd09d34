"""The editor of the host policy: its ceilings one by one, or the whole document, saved only after a preview."""
