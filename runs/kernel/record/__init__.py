"""What a run leaves behind: events, receipts and its ending."""
