"""Work on whole datasets: one job runner, and the commands that use it."""
