"""The public surface, one line for each thing that a user may rely on.

python -m tests.upgrade.surface adds to surface.txt what is new and shown to users. It takes no line away.
"""

import ast
import importlib
import inspect
import re
from pathlib import Path

import typer

from gate.cli.main import app
from gate.kafka.manifest import TOPICS
from gate.messages import inputs, outputs
from gate.policy.schema import policy_schema
from gate.server.api.endpoints import ENDPOINTS
from gate.server.api.gateway import guardrail
from gate.worker.metrics import CATALOG

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("surface.txt")
MODULES = ("gate", "gate.client", "gate.console", "gate.feedback", "gate.plugins", "gate.self_model")
MODULES += tuple(f"gate.frameworks.{it}" for it in ("langchain", "langgraph", "openai_agents", "pydantic_ai"))
DOCUMENTED = {"gate.files": ["read_policy"], "gate.monitors.conformance": ["check_monitor"]}


def surface():
    parts = (
        _python(),
        command_lines("gate", typer.main.get_command(app)),
        _metrics(),
        _routes(),
        _reasons(),
        _messages(),
    )
    return {line for part in parts for line in part}


def breaks(old, new):
    """What is gone, and what a caller of something old must now give."""
    lost = {line for line in old - new if not line.endswith(" required")}
    needed = {line for line in new - old if line.endswith(" required") and line.rsplit(" ", 2)[0] in old}
    return sorted(lost | needed)


def _python():
    exported = {name: importlib.import_module(name).__all__ for name in MODULES}
    for module, names in (exported | DOCUMENTED).items():
        for name in names:
            yield from python_lines(f"python {module}.{name}", getattr(importlib.import_module(module), name))


def python_lines(path, thing):
    yield path
    if not inspect.isclass(thing):
        yield from _parameters(path, thing) if inspect.isroutine(thing) else ()
        return
    ours = [base for base in thing.__mro__ if base.__module__.split(".")[0] == "gate"]
    yield from (f"{path} is {base.__name__}" for base in thing.__mro__[1:] if issubclass(base, Exception))
    for base in ours:
        for name in {*vars(base), *inspect.get_annotations(base)} - {"model_config"}:
            member = getattr(thing, name, None)
            if not name.startswith("_") or name in ("__enter__", "__aenter__"):
                yield from python_lines(f"{path}.{name}", member if inspect.isroutine(member) else None)
    # The others are made by their class methods, or only by the gate.
    if thing.__name__ in ("Finding", "Record", "Report", "Signal", "Site", "Gated", "GateMiddleware"):
        yield from _parameters(path, thing)


def _parameters(path, function):
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    for at, it in enumerate(parameters):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            # The keys of an unpacked TypedDict are parameters as well.
            keys = [key for part in getattr(it.annotation, "__args__", ()) for key in _keys(part)]
            yield from (f"{path} {key}" for key in keys or ["*" if it.kind is it.VAR_POSITIONAL else "**"])
            continue
        yield f"{path} {it.name}"
        yield from [f"{path} {it.name} at {at}"] * (it.kind is not it.KEYWORD_ONLY)
        yield from [f"{path} {it.name} required"] * (it.default is it.empty)


def _keys(part):
    return [*getattr(part, "__required_keys__", ()), *getattr(part, "__optional_keys__", ())]


def command_lines(path, command):
    yield path
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    for it in command.params:
        names = [f"argument-{arguments.index(it) + 1}"] if it in arguments else it.opts + it.secondary_opts
        yield from (f"{path} {name}" for name in [*names, *[f"${it.envvar}"] * bool(it.envvar)])
        yield from [f"{path} {names[0]} required"] * it.required
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from command_lines(f"{path} {name}", command.get_command(None, name))


def _metrics():
    return (f"metric {name} {it.kind} {','.join(it.labels)}".strip() for name, it in CATALOG.items())


def _routes():
    yield f"route POST {guardrail.PATH}"
    for it in ENDPOINTS:
        path = f"route {it.method} {it.path}"
        yield from (
            path,
            *(f"{path} {name}" for name in (*it.parameters, *(f"role={role}" for role in it.roles))),
        )


def _reasons():
    """The codes that the docs list and the source still spells out. They have no other register."""
    sources = [
        file
        for part in ("authority", "controller", "monitors")
        for file in (ROOT / "gate" / part).rglob("*.py")
    ]
    nodes = [node for file in sources for node in ast.walk(ast.parse(file.read_bytes()))]
    spelt = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return (f"reason {code}" for code in documented_reasons() if code in spelt)


def documented_reasons():
    for page in ("reason-codes", "messages", "authority", "monitors", "slow-monitors"):
        text = (ROOT / f"docs/reference/{page}.md").read_text(encoding="utf-8")
        yield from map("".join, re.findall(r"the finding `(\w+)`|`(\w+)` \(repair", text))
        for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
            for heading, *cells in zip(*(row.split("|") for row in table.splitlines()), strict=False):
                if heading.strip() in ("Reason", "Code"):
                    yield from re.findall(r"`(\w+)`", " ".join(cells))


def _messages():
    yield from (f"topic {topic.name}" for topic in TOPICS)
    models = {model: topic for topic, model in reversed((inputs.MODELS | outputs.MODELS).items())}
    schemas = {f"field {topic}": model.model_json_schema() for model, topic in models.items()}
    for path, schema in (schemas | {"key policy": policy_schema()}).items():
        yield from _fields(path, schema, schema.get("$defs", {}))


def _fields(path, schema, definitions):
    if not isinstance(schema, dict):
        return
    if name := schema.get("$ref", "").rpartition("/")[2]:
        others = {key: it for key, it in definitions.items() if key != name}  # a condition may hold itself
        yield from _fields(path, definitions.get(name), others)
    for name, part in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(f"{path}.{name}", part, definitions)
    parts = [
        *schema.get("anyOf", ()),
        *schema.get("oneOf", ()),
        *schema.get("patternProperties", {}).values(),
    ]
    for part in (*parts, schema.get("items"), schema.get("additionalProperties")):
        yield from _fields(path, part, definitions)


def shown_in_docs(lines):
    """Leaves out the Python names and parameters that no page for users has."""
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.py")]
    ours = (it for it in pages if it.name != "development.md" and "node_modules" not in it.parts)
    texts = (it.read_text(encoding="utf-8") for it in ours)
    words = {"__enter__", "__aenter__", "is", "at", "required", *re.findall(r"\w+", " ".join(texts))}
    return {it for it in lines if it.split()[0] != "python" or set(re.findall(r"[A-Za-z_]\w*", it)) <= words}


if __name__ == "__main__":
    pinned = set(PINNED.read_text().splitlines())
    current = surface()
    added = shown_in_docs(current - set(breaks(pinned, current)))
    PINNED.write_text("\n".join(sorted(pinned | added)) + "\n")
