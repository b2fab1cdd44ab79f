"""Streets on disk: a run's folder and a packed file. Both are read as data alone."""
