"""Saving all stored data to one file, and bringing it back."""
