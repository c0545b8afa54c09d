"""What is permitted: deterministic, default-deny, and ahead of all arithmetic."""
