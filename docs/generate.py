"""Writes the parts of docs/reference that come from the code: `make docs`. What is above the mark stays."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic.json_schema import models_json_schema

from gate.cli.main import JOBS, app
from gate.evaluation.reasons import GROUPS
from gate.messages import inputs, outputs
from gate.policy.model import Policy
from gate.worker.metrics import CATALOG, OF_THE_WORKER

REFERENCE = Path(__file__).parent / "reference"
MARK = "<!-- `make docs` writes the rest of this page from the code. Edit it there. -->\n"

Schema = dict[str, Any]

_TYPES = {"string": "text", "boolean": "true or false", "object": "mapping", "array": "list"}
_FIRST_METRICS = {
    "gate_decisions_total": "Traffic",
    "gate_partition_owned": "The worker",
    "gate_policy_revision": "Policy and load",
    "gate_withdrawals": "Withdrawals and drift",
    "gate_proposals_total": "Labels and calibration",
    "gate_accuracy_ratio": "Estimates over the window",
    "gate_judge_verdicts_total": "Judges, error caps and repairs",
}


def pages() -> dict[Path, str]:
    parts = {
        "commands": _commands(),
        "policy-keys": _policy_keys(),
        "message-fields": _message_fields(),
        "reason-codes": _reason_codes(),
        "metrics": _metrics(),
    }
    found = {}
    for name, blocks in parts.items():
        path = REFERENCE / f"{name}.md"
        opening = path.read_text(encoding="utf-8").partition(MARK)[0]
        found[path] = opening + MARK + "".join(f"\n{block}\n" for block in blocks)
    return found


def _table(columns: str, rows: Iterable[Iterable[str]]) -> str:
    """The last column is the description, which no row may lack."""
    lines = [columns.split(", "), ["---"] * (columns.count(",") + 1), *map(list, rows)]
    if blank := [line[0] for line in lines if not line[-1]]:
        raise ValueError(f"{', '.join(blank)}: write a description where this is declared")
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _link(text: str, heading: str) -> str:
    anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"


def _commands() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    rows = [
        (job * (at == 0), _link(f"`gate {name}`", f"gate {name}"), summary)
        for job, summaries in JOBS.items()
        for at, (name, summary) in enumerate(summaries.items())
    ]
    yield _table("Job, Command, What it does", rows)
    for name in root.list_commands(None):
        yield from _command(f"gate {name}", root.get_command(None, name))


def _command(name: str, command: Any) -> Iterator[str]:
    yield f"{'#' * len(name.split())} {name}"
    yield inspect.cleandoc(command.help)
    rows = []
    for it in (it for it in command.params if not it.hidden):
        is_option = it.param_type_name == "option"
        spelling = ", ".join([*it.opts, *it.secondary_opts]) if is_option else it.metavar or it.name.upper()
        if is_option and not it.is_flag:
            spelling += " " + (it.metavar or it.display_type(None))
        default = it.show_default if isinstance(it.show_default, str) else it.default
        is_shown = it.show_default and default is not None and default is not False and not callable(default)
        shown = "required" if it.required else f"`{getattr(default, 'value', default)}`" if is_shown else ""
        variable = it.envvar[0] if isinstance(it.envvar, list) else it.envvar
        rows.append((f"`{spelling}`", shown, f"`{variable}`" if variable else "", it.help or ""))
    if rows:
        yield _table("Argument or option, Default, Variable, Meaning", rows)
    for part, each in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {part}", each)


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and "$ref" in schema:
        yield schema["$ref"].rpartition("/")[2]
    elif isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _references(part)


def _title(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r" \1", name).capitalize()


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        title = _title(next(_references(schema)))
        return _link(title, title)
    if "anyOf" in schema:
        kinds = dict.fromkeys(_type(it) for it in schema["anyOf"] if it.get("type") != "null")
        lists = [it for it in kinds if it.startswith("list of ")]  # one item may stand without its list
        return " or ".join(it for it in kinds if it in lists or not any(it in each for each in lists))
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        return ", ".join(f"`{it}`" for it in values)
    kind = schema.get("type", "any")
    if "30s" in schema.get("examples", ()):
        return "duration"
    if isinstance(kind, list):
        return " or ".join(_TYPES.get(it, it) for it in kind)
    entries = [schema.get("items"), schema.get("additionalProperties")]
    entry = next(filter(None, [*entries, *schema.get("patternProperties", {}).values()]), None)
    return _TYPES.get(kind, kind) + (f" of {_type(entry)}" if isinstance(entry, dict) else "")


def _default(schema: Schema) -> str:
    value = schema.get("default")
    if value is None or value == "" or isinstance(value, dict | list):
        return ""
    if _type(schema) == "duration":
        units = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
        return next(f"`{value // length:g}{unit}`" for unit, length in units.items() if value % length == 0)
    return f"`{value if isinstance(value, str) else json.dumps(value).removesuffix('.0')}`"


def _sections(names: Iterable[str], definitions: Schema, column: str, told: set[str]) -> Iterator[str]:
    """Each model, followed by the parts that it is the first to use."""
    for name in names:
        if name in told:
            continue
        told.add(name)
        model = definitions[name]
        yield f"## {_title(name)}"
        if "description" in model:
            yield model["description"]
        required = model.get("required", ())
        rows = [
            (
                f"`{key}`",
                _type(it),
                "required" if key in required else _default(it),
                it.get("description", ""),
            )
            for key, it in sorted(model["properties"].items(), key=lambda item: item[0] not in required)
        ]
        if rows:
            yield _table(f"{column}, Type, Default, Meaning", rows)
        yield from _sections(_references(model["properties"]), definitions, column, told)


def _policy_keys() -> Iterator[str]:
    schema = Policy.model_json_schema()
    return _sections(["Policy"], schema["$defs"] | {"Policy": schema}, "Key", set())


def _message_fields() -> Iterator[str]:
    models = [inputs.Proposal, inputs.Cancellation, *inputs.MODELS.values(), *outputs.MODELS.values()]
    models = [it for it in dict.fromkeys(models) if it is not outputs.Receipt]
    definitions = models_json_schema([(it, "validation") for it in models])[1]["$defs"]
    return _sections([it.__name__ for it in models], definitions, "Field", set())


def _reason_codes() -> Iterator[str]:
    for title, reasons in GROUPS.items():
        yield f"## {title}"
        rows = [
            (f"`{code}`", f"{it.because[0].upper()}{it.because[1:]}.", it.remedy or "Nothing.")
            for code, it in reasons.items()
        ]
        yield _table("Code, Meaning, What to do", rows)


def _metrics() -> Iterator[str]:
    groups: dict[str, list[tuple[str, ...]]] = {}
    for name, it in CATALOG.items():
        if name in _FIRST_METRICS:
            rows = groups[_FIRST_METRICS[name]] = []
        rows.append((f"`{name}`", ", ".join(it.labels), it.kind, it.help))
    groups["The worker"] += [(f"`{name}`", "", it.kind, it.help) for name, it in OF_THE_WORKER.items()]
    for title, rows in groups.items():
        yield f"## {title}"
        yield _table("Metric, Labels, Type, Meaning", rows)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
