"""Do re-rendered views make a planner robust to another vehicle's camera? After VR-Drive (Cho et al., 2025)."""
