"""One reader a layout, each giving a Scene."""
