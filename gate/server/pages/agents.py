"""The page of the person on call: what is wrong first, and the commands."""

import asyncio
from typing import Any

from aiohttp import web

from gate.server.pages import forms, incidents, standing
from gate.server.pages.forms import BadForm
from gate.server.pages.notices import Notice
from gate.server.pages.period import ChosenPeriod
from gate.server.pages.reporting import for_figures
from gate.server.pages.request import PageRequest, trouble
from gate.view import cases, reports
from gate.view.index import Index
from gate.view.packing import Json


async def agents(request: PageRequest, *notices: Notice, code: int = 200) -> web.Response:
    status, gaps = await request.backend.status()
    return request.page(
        "agents",
        *notices,
        code=code,
        status=status,
        cards=incidents.cards(status, request.backend.index),
        gaps=gaps,
        names=standing.known_names(status),
        alerts=cases.latest_alerts(request.backend.index),
        **await asyncio.to_thread(_figures, request.backend.index, ChosenPeriod.of(request.http.query)),
    )


def _figures(index: Index, period: ChosenPeriod) -> dict[str, Any]:
    return for_figures(index, period) | {"totals": reports.totals(index, period.days)}


async def change_standing(request: PageRequest) -> web.Response:
    person = request.signed_in
    if not person.is_operator:
        return request.refuse(403, "Only an operator may withdraw or reinstate an agent.")
    try:
        command = forms.command_of(request.form)
    except BadForm as error:
        return await agents(request, Notice("bad", str(error)), code=422)
    if "hold" in command and request.form.get("confirmed") != "yes":
        status, gaps = await request.backend.status()
        hold = standing.hold_named(command, status)
        if hold["cause"] != "operator" if hold else gaps:
            return request.page("end_early", command=command, hold=hold)
    answer = await request.send("control", command | {"operator": person.name})
    if "error" in answer:
        return await agents(request, trouble(answer, "command"), code=409)
    return request.redirect("/agents", _command_notice(answer))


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
