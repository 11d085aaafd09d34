"""The gateway's routes, and its part of a tenant's page."""
