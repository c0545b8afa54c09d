"""What operators do to a gate and its policy: the work behind their commands."""
