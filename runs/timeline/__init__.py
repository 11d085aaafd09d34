"""From a run's events to what a page shows."""
