"""The coins for audits and exploration. They come from a keyed hash, so a replay draws the same."""

import hashlib

from gate.controller.case import Case
from gate.controller.choice import ON_TRIAL, Choice
from gate.controller.context import Context
from gate.messages.outputs import REPAIR_ROUTES


def coins(ctx: Context, case: Case) -> tuple[float, float]:
    """Two independent numbers in [0, 1): the audit's and the exploration's."""
    bits = hashlib.blake2b(f"{ctx.policy.audit_seed}\x1f{case.ref}".encode(), digest_size=12).digest()
    return int.from_bytes(bits[:6]) / 2**48, int.from_bytes(bits[6:]) / 2**48


def explore(ctx: Context, choice: Choice, coin: float) -> None:
    """Now and then try a permitted repair that is nearly the best, or one bad spell would end its use."""
    settings = ctx.policy.learning.exploration
    # Without audits nobody would label the try.
    if choice.path == "rule" or not (settings.rate and ctx.policy.audit_rate):
        return
    options = choice.options
    ceiling = options[choice.route].loss + settings.max_extra_loss
    near = [
        name
        for name in REPAIR_ROUTES
        if name != choice.route and name in options and options[name].barred in (None, ON_TRIAL)
        # A useless route loses its whole price, so a dear one on trial could otherwise never be tried.
        if options[name].loss - (options[name].terms["cost"] if options[name].barred else 0) <= ceiling
    ]
    choice.exploration = {name: settings.rate / len(near) for name in near}
    if near and coin < settings.rate:
        choice.route = near[int(coin / settings.rate * len(near))]
        choice.operation, choice.reason = options[choice.route].operation, "exploration"
        options[choice.route].barred = None
