"""Real programs in sandboxes."""
