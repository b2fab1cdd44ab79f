"""A street to drive in, as a Gymnasium environment. In the street's frame, in metres, seconds and radians."""
