"""What moves: finding it, fitting it, drawing it over the street, and editing it. In metres and seconds."""
