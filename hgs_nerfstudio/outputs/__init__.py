"""Writing renders out: image folders, videos and camera paths."""
