"""One reader a layout. Each recognises its own folders."""
