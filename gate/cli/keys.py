"""`gate keys`: make Ed25519 keys, and sign messages with them."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gate.authority.signatures import public_key_of, sign
from gate.cli.common import command, fail
from gate.keys import create_key, read_key
from gate.messages import limits
from gate.messages.inputs import MODELS
from gate.messages.jsontext import encode, read_json
from gate.messages.problems import suggest

app = command("Make keys, and sign messages with them.")

KeyFile = Annotated[Path, typer.Argument(help="The private key's file.")]


@app.command()
def new(file: KeyFile) -> None:
    """Write a private key that only you can read, and print its public key for the policy."""
    try:
        typer.echo(public_key_of(create_key(file)))
    except FileExistsError:
        fail(f"{file} exists, and a key is never overwritten; choose another name")


@app.command()
def public(file: KeyFile) -> None:
    """Print a private key's public key, as the policy states it."""
    typer.echo(public_key_of(read_key(file)))


@app.command("sign")
def sign_message(
    message: Annotated[Path, typer.Argument(help="The message's file; - is standard input.")],
    key: Annotated[Path, typer.Option(help="The private key's file.")],
    topic: Annotated[str, typer.Option(help="The input topic, without its prefix.")] = "proposals",
    line: Annotated[bool, typer.Option("--line", help="Print a whole signed line for `gate run`.")] = False,
) -> None:
    """Print the signature header for a message. It covers the exact bytes, less line ends at their end."""
    if topic not in MODELS:
        fail(f"{topic!r} is not an input topic{suggest(topic, MODELS)}")
    private_key = read_key(key)
    with sys.stdin.buffer if str(message) == "-" else message.open("rb") as file:
        value = file.read(limits.MESSAGE_BYTES + 3).rstrip(b"\r\n")
    if not 0 < len(value) <= limits.MESSAGE_BYTES:
        fail(f"{message}: a message has 1 to {limits.MESSAGE_BYTES:,} bytes")
    if not line:
        name, signature = sign(private_key, topic, value)
        typer.echo(f"{name}:{signature.decode()}")
        return
    try:
        _, value = read_json(value.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        fail(f"{message}: cannot be read as JSON: {error}")
    name, signature = sign(private_key, topic, value)
    headers = encode({name: signature.decode()})
    typer.echo(b'{"topic":%s,"value":%s,"headers":%s}' % (encode(topic), value, headers))
