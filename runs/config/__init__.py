"""Every write to configuration, and reading it into the terms of a run."""
