"""Reads tables as people save them: CSV in any dialect and encoding, and JSON Lines."""
