"""Image metrics and the scores built from them."""
