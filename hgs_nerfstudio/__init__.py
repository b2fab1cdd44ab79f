"""Hybrid Gaussian splatting: a recorded street, seen from other lanes, directions and vehicles."""
