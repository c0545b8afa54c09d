"""Evidence that a gate beats the cheap alternatives, from its receipts or from a table of past cases."""
