"""The HTTP API for agents, workers and executors."""
