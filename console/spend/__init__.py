"""The spend report: its rows, and their CSV and page."""
