"""`gate reinstate`."""

from gate.cli.standing import standing_command

app = standing_command("reinstate", "Give an agent back the automatic answer, or a suspended repair route.")
