"""Training enhancers: pairs of renders and photographs, and the loop that learns from them."""
