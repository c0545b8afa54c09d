"""`gate withdraw`."""

from gate.cli.standing import standing_command

app = standing_command("withdraw", "Take the automatic answer away from an agent, or suspend a repair route.")
