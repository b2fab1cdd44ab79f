"""Scoring renders against photographs."""
