"""Masks for captures that have none."""
