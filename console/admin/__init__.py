"""The admin's pages. Importing them registers them."""

from console.admin import bundles, policy, records, users

__all__ = ["bundles", "policy", "records", "users"]
