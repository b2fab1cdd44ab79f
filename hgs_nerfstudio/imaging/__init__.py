"""Pictures: reading and writing them, filters, losses and metrics."""
