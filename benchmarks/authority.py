"""What a ruling costs, and whether other agents' rules add to it.

python benchmarks/authority.py
"""

import json
import timeit
from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gate.authority.signatures import Signatures, public_key_of, sign
from gate.authority.table import Authority
from gate.messages.decode import decode
from gate.messages.inputs import Proposal
from gate.policy.load import policy_from
from gate.state import State
from gate.store.sqlite import SqliteStore

NOW = 1_800_000_000.0
BASE = {"version": 1, "consequences": {"low": 1}, "routes": {}, "actions": {"refund": {}}}
VALUE = json.dumps(
    {"id": 1, "agent": "a0", "action": {"name": "refund", "resource": "order/17", "amount": 40}}
).encode()


def ruling(agents: int) -> Callable[[], object]:
    names = [f"a{number}" for number in range(agents)]
    rule = {"action": "refund", "resource": "order/*"}
    fields = BASE | {
        "agents": dict.fromkeys(names),
        "grants": [rule | {"id": f"g-{name}", "agent": name, "max_amount": 100} for name in names],
        "denials": [rule | {"id": f"d-{name}", "agent": name, "resource": "order/x*"} for name in names],
    }
    authority = Authority(policy_from(fields).policy, State(SqliteStore(None)))
    proposal = decode("proposals", VALUE).message
    assert isinstance(proposal, Proposal) and authority.rule(proposal, NOW).verdict == "allow"
    return lambda: authority.rule(proposal, NOW)


def signature_check() -> Callable[[], object]:
    key = Ed25519PrivateKey.generate()
    signatures = Signatures(policy_from(BASE | {"agents": {"a0": {"keys": public_key_of(key)}}}).policy)
    inbound = decode("proposals", VALUE, [sign(key, "proposals", VALUE)])
    return lambda: signatures.check(inbound, NOW)


def main() -> None:
    work = {
        "ruling, 1 agent": ruling(1),
        "ruling, 3,000 agents": ruling(3_000),
        "signature": signature_check(),
    }
    rounds = [{name: timeit.timeit(call, number=100) / 100 for name, call in work.items()} for _ in range(50)]
    best = {name: min(times[name] for times in rounds) for name in work}
    for name, seconds in best.items():
        print(f"{name:22} {seconds * 1e6:7.1f} µs {seconds / best['ruling, 1 agent']:6.2f}x")


if __name__ == "__main__":
    main()
