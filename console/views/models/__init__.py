"""The pages on models."""
