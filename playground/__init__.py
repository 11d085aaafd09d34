"""The visitor's side: try an agent with no sign-in."""
