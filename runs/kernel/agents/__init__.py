"""The agent loop with its guardrails, and the parent that plans agents."""
