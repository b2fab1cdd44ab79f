"""Networks that clean splat renders."""
