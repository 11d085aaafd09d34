"""The pages on tenants."""
