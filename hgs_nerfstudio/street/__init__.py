"""The trained street: a plain object that renders by itself, in an upright frame of metres."""
