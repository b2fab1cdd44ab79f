"""From posed photographs to the points, road and sky that training starts from."""
