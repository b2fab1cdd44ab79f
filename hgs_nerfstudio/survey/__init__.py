"""Surveying a seeded scene: its scale, road and sky, and the layers that training starts from."""
