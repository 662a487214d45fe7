"""What the hooks and the trials share."""
