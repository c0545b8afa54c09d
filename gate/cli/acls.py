"""`gate acls`: least-privilege Kafka ACLs for each role."""

import shlex
from collections import defaultdict
from typing import Annotated

import typer

from gate.cli.common import PrefixOption, command, fail, note
from gate.cli.kafka_options import BootstrapOption, GroupOption, run_or_exit, settings_or_exit
from gate.kafka import acls
from gate.kafka.settings import Settings
from gate.messages.problems import suggest

Grants = Annotated[
    list[str],
    typer.Argument(metavar="ROLE=PRINCIPAL...", help="Such as agent=shop-bot, or gate=User:CN=gate."),
]

app = command("Print or apply the Kafka ACLs that each role needs.")


@app.command()
def roles() -> None:
    """List what each role may read and write, as a Markdown table."""
    typer.echo("| Role | Writes | Reads | Consumer groups |\n|---|---|---|---|")
    for name, role in acls.ROLES.items():
        writes, reads = (
            ", ".join(f"`{it}`" for it in topics) or "none" for topics in (role.writes, role.reads)
        )
        groups = "`worker`" if name == "gate" else f"`{role.groups}*`" if role.groups else "none"
        typer.echo(f"| {name} | {writes} | {reads} | {groups} |")


@app.command("print")
def print_commands(
    grants: Grants, bootstrap: BootstrapOption = None, prefix: PrefixOption = None, group: GroupOption = None
) -> None:
    """Print the ACLs as a shell script of kafka-acls.sh commands. It passes its own arguments on to them."""
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix, group=group)
    resources = defaultdict(list)
    for acl in _acls_of(settings, grants):
        resources[acl.principal, acl.operation, acl.pattern].append(f"--{acl.resource}={acl.name}")
    typer.echo("set -e")
    for (principal, operation, pattern), flags in resources.items():
        words = ["kafka-acls.sh", f"--bootstrap-server={settings.bootstrap}", "--add"]
        words += [f"--allow-principal={principal}", f"--operation={operation}"]
        typer.echo(shlex.join([*words, f"--resource-pattern-type={pattern}", *flags]) + ' "$@"')


@app.command()
def apply(
    grants: Grants, bootstrap: BootstrapOption = None, prefix: PrefixOption = None, group: GroupOption = None
) -> None:
    """Add the ACLs that are missing, as an administrator. It removes none."""
    settings = settings_or_exit(Settings, bootstrap=bootstrap, prefix=prefix, group=group)
    wanted = _acls_of(settings, grants)
    added, beyond = run_or_exit(acls.apply(settings, wanted))
    typer.echo(f"added {len(added)} ACLs; {len(wanted) - len(added)} were there")
    for acl in beyond:
        topics = acl.name + "*" * (acl.pattern == "prefixed")
        warning = f"{acl.principal} also has {acl.operation} on {topics}, which these roles do not give"
        note(warning)


def _acls_of(settings: Settings, grants: list[str]) -> list[acls.Acl]:
    found = []
    for grant in grants:
        role, _, principal = grant.partition("=")
        name = principal.removeprefix("User:")
        if not name or not name.isprintable() or name != name.strip():
            fail(f"{grant!r} must be ROLE=PRINCIPAL, such as agent=shop-bot")
        if role not in acls.ROLES:
            fail(f"{role!r} is not a role{suggest(role, acls.ROLES)}; there are {', '.join(acls.ROLES)}")
        if name == "*":
            fail(f"{grant!r} would give the role to everyone; name each principal")
        found += acls.acls_of(settings, role, f"User:{name}")
    return list(dict.fromkeys(found))
