"""The page of the person on call: what is wrong first, and the commands."""

from aiohttp import web

from gate.console import forms, incidents, standing
from gate.console.errors import BadForm
from gate.console.intake import Json
from gate.console.link import send
from gate.console.visit import Notice, Visit, trouble


async def agents(visit: Visit, *notices: Notice, code: int = 200) -> web.Response:
    status, gaps = await visit.link.status()
    return visit.page(
        "agents",
        *notices,
        *(Notice("warn", f"The standing below is incomplete: {gap}") for gap in gaps),
        code=code,
        status=status,
        cards=incidents.cards(status, visit.link.index),
        is_incomplete=bool(gaps) or not status,
        names=standing.known_names(status),
        alerts=visit.link.index.alerts(),
    )


async def change_standing(visit: Visit) -> web.Response:
    person = visit.signed_in
    if not person.is_operator:
        return visit.refuse(403, "Only an operator may withdraw or reinstate an agent.")
    try:
        command = forms.command_of(visit.form)
    except BadForm as error:
        return await agents(visit, Notice("bad", str(error)), code=422)
    if "hold" in command and visit.form.get("confirmed") != "yes":
        status, gaps = await visit.link.status()
        hold = standing.hold_named(command, status)
        if hold["cause"] != "operator" if hold else gaps:
            return visit.page("end_early", command=command, hold=hold)
    answer = await send(visit.link, person, "control", command | {"operator": person.name})
    if "error" in answer:
        return await agents(visit, trouble(answer, "command"), code=409)
    return visit.redirect("/agents", _command_notice(answer))


ROUTES = (("GET", "/agents", agents), ("POST", "/agents", change_standing))


def _command_notice(answer: Json) -> Notice:
    if answer.get("kind") != "control":
        return trouble(answer, "command")
    scope = ", ".join(answer[it] for it in ("agent", "model", "family", "route") if it in answer)
    if answer.get("unknown_model") and answer["command"] == "withdraw":
        return Notice(
            "bad",
            f"The models in use still answer: {answer['agent']} has never named {answer['model']!a}. "
            "Check the spelling, and reinstate this name if it is wrong.",
        )
    if answer.get("changes") == 0:
        return Notice("warn", f"Nothing changed for {scope}.")
    if answer["command"] == "withdraw":
        return Notice("good", f"Withdrew {scope}.")
    done = f"Ended the hold {answer['hold']} of {scope}." if "hold" in answer else f"Reinstated {scope}."
    if others := answer.get("other_holds"):
        return Notice("warn", f"{done} Other holds that stay in force: {others}.")
    return Notice("good", done)
