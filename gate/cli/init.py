"""`gate init`: a commented starter policy, with its tests and its schema."""

import json
import secrets
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from gate.cli.common import command, fail
from gate.policy.schema import policy_schema

app = command()


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to write the files.")] = Path()) -> None:
    """Write a starter policy, its tests and a schema for editors."""
    starter = files("gate.cli") / "starter"
    policy = (starter / "policy.yaml").read_text("utf-8").replace("AUDIT_SEED", secrets.token_hex(16))
    contents = {
        folder / "policy.yaml": policy,
        folder / "policy.tests.yaml": (starter / "policy.tests.yaml").read_text("utf-8"),
        folder / "policy.schema.json": json.dumps(policy_schema(), indent=2) + "\n",
    }
    if taken := [str(path) for path in contents if path.exists() or path.is_symlink()]:
        fail(f"will not overwrite {', '.join(taken)}; nothing was written. Name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in contents.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
        typer.echo(f"wrote {path}")
    policy_path, tests_path, _ = contents
    typer.echo(f"next: gate policy test {tests_path} --policy {policy_path}")
