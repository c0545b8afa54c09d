"""`gate feedback`: closes the loop from outcomes to the model."""

from gate.cli.common import command
from gate.cli.export import export
from gate.cli.phrases import phrases
from gate.cli.training import compare, train

app = command("Turn outcomes into training data, and teach a model to say how sure it is.")
for subcommand in (export, train, compare, phrases):
    app.command()(subcommand)
