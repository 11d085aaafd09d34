"""Storing, running and watching runs."""
