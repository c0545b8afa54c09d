"""Recorded conversations, from the logs of providers, tracers and gateways."""
