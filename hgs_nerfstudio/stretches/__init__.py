"""A long drive: cutting it into overlapping stretches, and joining their streets into one."""
