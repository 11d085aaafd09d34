"""The limit catalog, how effective limits are resolved, and the meters that count against them."""
