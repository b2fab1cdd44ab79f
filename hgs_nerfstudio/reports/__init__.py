"""What people read: the report, the demo's comparison and hgs check."""
