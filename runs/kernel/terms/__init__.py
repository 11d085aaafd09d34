"""What a run may do, settled before it starts."""
