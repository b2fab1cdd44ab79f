"""Cameras, poses and frames of reference."""
