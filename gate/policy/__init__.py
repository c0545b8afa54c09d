"""The policy file: its model, and its reading and checking."""
