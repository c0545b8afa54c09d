"""From what a person entered to the fields of a review, an outcome or a command."""

from collections.abc import Mapping

from gate.messages.jsontext import read_json
from gate.server.pages.claims import is_first_draft
from gate.server.pages.text import pretty_json, read_spelled, spelled_out
from gate.view.packing import Json

Form = Mapping[str, str]

_LABELS = {"right": True, "wrong": False}


class BadForm(ValueError):
    """What a person entered cannot be sent. The message is shown above their form."""


def editable(proposal: Json) -> dict[str, str]:
    """What the edit boxes start with."""
    boxes = {name: pretty_json(proposal[name]) for name in ("action", "claims") if name in proposal}
    return ({"text": spelled_out(proposal["text"])} if "text" in proposal else {}) | boxes


def review_of(form: Form, decision: Json) -> Json:
    """The digest is the form's, so the gate holds the verdict to what was on the page."""
    verdict = form.get("verdict")
    if verdict not in ("approve", "reject", "edit"):
        raise BadForm("Choose a verdict.")
    review = {"agent": decision["agent"], "decision_id": decision["decision_id"], "verdict": verdict}
    review["digest"] = form.get("digest", "")
    if note := form.get("note", "").strip():
        review["note"] = note
    changed = {
        name: _as_typed(form[name])
        for name, original in editable(decision["proposal"]).items()
        if name in form and _as_typed(form[name]) != original
    }
    if verdict == "approve" and changed:
        raise BadForm(
            f"You changed the {' and the '.join(changed)}, and approving would release the original. "
            "Choose Edit, or open the case afresh."
        )
    if verdict == "edit" and not changed:
        raise BadForm("The edit changes nothing. Approve or reject instead.")
    if verdict == "edit":
        review |= {name: _parsed(name, text) for name, text in changed.items()}
    return review


def label_of(form: Form, decision: Json) -> Json | None:
    """An outcome about the version that was on the page, if the reviewer gave a label."""
    if is_first_draft(decision):
        judgement = _judgement(form, [claim["id"] for claim in decision["claims"]])
    elif form.get("label") not in _LABELS:
        judgement = {}
    elif form.get("verdict") == "edit":
        raise BadForm("A revised version cannot be labelled and edited: the label would judge your edit.")
    else:
        judgement = {"final_correct": _LABELS[form["label"]]}
    return _outcome(decision, "review", judgement) if judgement else None


def audit_of(form: Form, request: Json) -> Json:
    judgement = _judgement(form, request["claims"])
    if not judgement:
        raise BadForm("Say whether the draft was right.")
    if "draft" in request:
        if form.get("final") not in _LABELS:
            raise BadForm("Say whether the last version was right.")
        judgement["final_correct"] = _LABELS[form["final"]]
    return _outcome(request, "audit", judgement)


def correction_of(form: Form) -> Json:
    fields = {"correct": form.get("label"), "final_correct": form.get("final")}
    if not (judgement := {name: _LABELS[it] for name, it in fields.items() if it in _LABELS}):
        raise BadForm("Say whether it was right.")
    return _outcome({it: form.get(it, "") for it in ("agent", "proposal_id")}, "review", judgement)


def command_of(form: Form) -> Json:
    if form.get("command") not in ("withdraw", "reinstate") or not form.get("agent", "").strip():
        raise BadForm("Name an agent, and choose to withdraw or to reinstate it.")
    names = ("command", "agent", "model", "family", "route", "hold", "note")
    command = {name: form[name] for name in names if form.get(name)}
    if command["command"] == "reinstate" and "hold" not in command:
        command["cause"] = "operator"  # or the gate's own holds within the scope could end unasked
    return command


def _judgement(form: Form, claims: list[str]) -> Json:
    right = {name: f"wrong-{at}" not in form for at, name in enumerate(claims)}
    label = _LABELS.get(form.get("label", ""))
    if label is None:  # unsure, whatever was ticked before
        return {}
    if all(right.values()):
        return {"correct": label}
    if label:
        raise BadForm("The draft is labelled right, but one of its claims is ticked as wrong.")
    return {"correct": False, "claims": right}


def _outcome(about: Json, source: str, judgement: Json) -> Json:
    return {"agent": about["agent"], "proposal_id": about["proposal_id"], "source": source, **judgement}


def _as_typed(text: str) -> str:
    """A browser sends each line end of a text box as CR LF."""
    return text.replace("\r\n", "\n")


def _parsed(name: str, text: str) -> object:
    if name == "text":
        return read_spelled(text)
    try:
        value = read_json(text.encode())[0]
    except ValueError as error:
        raise BadForm(f"The {name} cannot be read as JSON: {error}") from None
    if value is None:  # the gate would read it as "unchanged"
        raise BadForm(f"An edit cannot remove the {name}. Reject the proposal instead.")
    return value
