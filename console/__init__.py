"""The operator's side, and the Django project."""
