"""`gate serve` and `gate console`. Messages go to the gate by a transport, and queries to the view."""
