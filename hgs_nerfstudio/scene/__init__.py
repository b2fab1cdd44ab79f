"""A capture as Frames, whatever its layout."""
