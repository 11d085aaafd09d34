"""The pages on tool servers."""
