"""Judges a shell line against `runs` patterns: True, False, or None where a person must tell.

`syntax` reads the line into commands, and `programs` follows them into whatever they start. `grants` is true
only for a line that is known in full. `denials` is false only when every command is known to be another.
"""
