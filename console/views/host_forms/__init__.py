"""What the pages on models and on tool servers share."""
