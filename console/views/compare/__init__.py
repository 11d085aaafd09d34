"""The pages for tasks and comparisons."""
