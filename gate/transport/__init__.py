"""The one way to a gate, wherever it runs: for the client, the server, the pages and the commands."""
