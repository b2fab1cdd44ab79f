"""Looking at a street in a browser: what `hgs view` and our panel in nerfstudio's viewer share."""
