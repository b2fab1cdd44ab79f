"""What a simulated vehicle carries: lenses, lidars, and rigs of them."""
