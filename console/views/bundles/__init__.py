"""The pages on bundles."""
