"""`gate withdraw` and `gate reinstate`, which differ only in their command."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from gate.cli.channel import (
    GateOptions,
    OperatorOptions,
    ServerOption,
    TimeoutOption,
    session_with,
)
from gate.cli.common import command, fail, note
from gate.cli.terminal import printable


class HeldRepair(StrEnum):
    retrieve = "retrieve"
    verify = "verify"


def _command(name: str, description: str) -> typer.Typer:
    app = command()

    @app.command(help=description)
    def change(
        *,
        agent: Annotated[str | None, typer.Option(help="The agent.")] = None,
        everyone: Annotated[bool, typer.Option("--all", help="Every agent, in place of --agent.")] = False,
        model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
        family: Annotated[str | None, typer.Option(help="Only this family.")] = None,
        route: Annotated[
            HeldRepair | None, typer.Option(help="This repair, not the automatic answer.")
        ] = None,
        hold: Annotated[
            str | None,
            typer.Option(
                metavar="ID", help="Only this hold, as `gate status` names it.", hidden=name != "reinstate"
            ),
        ] = None,
        why: Annotated[str | None, typer.Option("--note", help="Why. It goes into the receipt.")] = None,
        operator: OperatorOptions,
        gate: GateOptions,
        server: ServerOption = None,
        timeout: TimeoutOption = 30,
        as_json: Annotated[
            bool, typer.Option("--json", help="Print the gate's records as JSON Lines.")
        ] = False,
    ) -> None:
        if hold is not None and agent is None:
            fail("--hold needs --agent NAME too; `gate status` shows whose hold it is")
        if everyone == (agent is not None):
            fail("give either --agent NAME or --all")
        scope = {"agent": agent, "model": model, "family": family, "route": route and route.value}
        with session_with(gate.destination(server), operator.key, timeout) as session:
            try:
                answer = session.command(name, operator.name, **scope, hold=hold, note=why)
            finally:
                for record in session.records if as_json else ():
                    typer.echo(b'{"topic":"%s","value":%s}' % (record.topic.encode(), record.value))
        if answer.get("unknown_model"):
            note(f"{agent} has never named the model {model!r}: is it spelt so?")
        if not as_json:
            typer.echo(printable(_confirmation(answer)))

    return app


def _confirmation(receipt: dict[str, Any]) -> str:
    scope = "".join(f", {field} {receipt[field]}" for field in ("model", "family") if field in receipt)
    subject = (
        f"{receipt.get('route', 'the automatic answer')} for {receipt.get('agent', 'every agent')}{scope}"
    )
    held = "suspended" if "route" in receipt else "withdrawn"
    if receipt.get("changes") == 0:
        was = "not" if receipt["command"] == "reinstate" else "already"
        return f"Nothing changed: {subject} was {was} {held} (receipt {receipt['id']})"
    ids = [f"receipt {receipt['id']}"]
    if "hold" in receipt:
        done, subject = "ended", f"hold {receipt['hold']} of {receipt['agent']}"
    else:
        done = "reinstated" if receipt["command"] == "reinstate" else held
        ids += [f"hold {it}" for it in receipt.get("holds", ())]
    said = f"{done.capitalize()}: {subject} ({', '.join(ids)})"
    if receipt["command"] == "reinstate" and (others := receipt.get("other_holds")):
        said += f". Other holds that stay in force: {others}; `gate status` lists them."
    return said


withdraw = _command("withdraw", "Take the automatic answer away from an agent, or suspend a repair route.")
reinstate = _command("reinstate", "Give an agent back the automatic answer, or a suspended repair route.")
