"""A folder of hooks for each framework, and what they share."""
