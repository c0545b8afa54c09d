"""What each role may do on Kafka, as one table, and the ACLs that follow from it."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest_v1, DescribeAclsRequest
from aiokafka.protocol.api import Request

from gate.kafka.errors import StreamError, explained
from gate.kafka.internals import ask
from gate.kafka.manifest import CHANGELOG, CONSUMED, CONVERSATIONS, INPUTS, LEASES, TOPICS
from gate.kafka.settings import Settings
from gate.kafka.topics import admin_client
from gate.messages.receipts import ROUTES

_DEADLINE_SECONDS = 120

# The protocol's codes.
_RESOURCES = {"topic": 2, "group": 3, "transactional-id": 5}
_PATTERNS = {"literal": 3, "prefixed": 4}
_OPERATIONS = {
    "All": 2,
    "Read": 3,
    "Write": 4,
    "Delete": 6,
    "Alter": 7,
    "DescribeConfigs": 10,
    "AlterConfigs": 11,
}
_ANY, _ALLOW = 1, 3


@dataclass(frozen=True, slots=True)
class KafkaRole:
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    groups: str | None = None
    """How its consumer groups' names go on after the prefix."""


_SHOWN = ("human", "audit", "receipts", "alerts", "dead-letter", "answer", "declined", "retrieve", "verify")

ROLES = {
    "gate": KafkaRole((*CONSUMED, CHANGELOG), tuple(it.name for it in TOPICS if it.role != "input")),
    "agent": KafkaRole(("answer", "declined"), ("proposals",), "clients.agent"),
    # Beside `agent`, for a client that must hear of shadow decisions and of refusals.
    "follower": KafkaRole(("receipts", "dead-letter"), ()),
    "worker": KafkaRole(("retrieve", "verify"), ("results",), "clients.worker"),
    "executor": KafkaRole(("answer",), ("results",), "clients.executor"),
    "reviewer": KafkaRole(("human", "answer", "declined"), ("reviews",), "clients.reviewer"),
    "auditor": KafkaRole(("audit", "receipts"), ("outcomes",), "clients.auditor"),
    # The inputs, since a dead letter's headers are only there.
    "operator": KafkaRole(("receipts", "alerts", "dead-letter", *INPUTS), ("control",), "clients.operator"),
    "analyst": KafkaRole(("receipts", "alerts", "proposals", "audit", *ROUTES), ()),
    "monitor": KafkaRole(("monitor-requests",), ("monitor-replies",), "monitors"),
    "console": KafkaRole((*_SHOWN, "proposals", LEASES), ("reviews", "outcomes", "control", LEASES)),
    "server": KafkaRole(
        (*_SHOWN, "proposals", LEASES, CONVERSATIONS),
        ("proposals", "results", "reviews", "outcomes", "control", LEASES, CONVERSATIONS),
    ),
}


class Acl(NamedTuple):
    """One permission. Reading or writing a resource implies describing it."""

    principal: str
    operation: str
    resource: str
    name: str
    pattern: str = "literal"


def acls_of(settings: Settings, role_name: str, principal: str) -> list[Acl]:
    role = ROLES[role_name]
    acls = [Acl(principal, "Read", "topic", settings.topic(name)) for name in role.reads]
    acls += [Acl(principal, "Write", "topic", settings.topic(name)) for name in role.writes]
    if role.groups is not None:
        acls.append(Acl(principal, "Read", "group", settings.prefix + role.groups, "prefixed"))
    if role_name == "operator":  # `gate erase` tells by when the topics forget
        acls += [Acl(principal, "DescribeConfigs", "topic", settings.topic(it.name)) for it in TOPICS]
    if role_name != "gate":
        return acls
    return [
        *acls,
        *(Acl(principal, "DescribeConfigs", "topic", settings.topic(it.name)) for it in TOPICS),
        Acl(principal, "Read", "group", settings.group_id),
        Acl(principal, "Write", "transactional-id", settings.topic("partition-"), "prefixed"),
    ]


async def apply(settings: Settings, wanted: Iterable[Acl]) -> tuple[list[Acl], list[Acl]]:
    """Add what is missing. Returns that, and what else lets these principals change the gate's topics."""
    acls = list(dict.fromkeys(wanted))
    with explained(settings.bootstrap):
        async with asyncio.timeout(_DEADLINE_SECONDS), admin_client(settings) as admin:
            present = await _allowed(admin)
            added = [acl for acl in acls if acl not in present]
            if added:
                for code, message in (await ask(admin, _Creation(added))).creation_responses:
                    _require_success(code, message)
            while not present.issuperset(acls):  # brokers hear of an ACL a little later
                await asyncio.sleep(0.05)
                present = await _allowed(admin)
    principals = {"User:*", *(acl.principal for acl in acls)}
    others = [acl for acl in present.difference(acls) if acl.principal in principals]
    return added, sorted(acl for acl in others if _changes_a_topic(settings, acl))


def _changes_a_topic(settings: Settings, acl: Acl) -> bool:
    if acl.resource != "topic" or acl.operation in ("Read", "DescribeConfigs"):
        return False
    names = [settings.topic(topic.name) for topic in TOPICS]
    if acl.pattern == "prefixed":
        return any(name.startswith(acl.name) for name in names)
    return acl.name in ("*", *names)


class _Creation(Request[CreateAclsRequest_v1]):  # type: ignore[misc]
    """aiokafka's own request holds one ACL, and the controller syncs its log for each request."""

    API_KEY = CreateAclsRequest_v1.API_KEY

    def __init__(self, acls: list[Acl]) -> None:
        self._acls = acls

    def build(self, request: type[CreateAclsRequest_v1]) -> CreateAclsRequest_v1:
        resources = [(_RESOURCES[it.resource], it.name, _PATTERNS[it.pattern]) for it in self._acls]
        entries = [(it.principal, "*", _OPERATIONS[it.operation], _ALLOW) for it in self._acls]
        return request([(*resource, *entry) for resource, entry in zip(resources, entries, strict=True)])


async def _allowed(admin: AIOKafkaAdminClient) -> set[Acl]:
    request = DescribeAclsRequest(_ANY, None, _ANY, None, None, _ANY, _ALLOW)
    response = await ask(admin, request, versions=2)  # aiokafka encodes version 2 wrongly
    _require_success(response.error_code, response.error_message)
    resources, patterns, operations = (
        {code: name for name, code in codes.items()} for codes in (_RESOURCES, _PATTERNS, _OPERATIONS)
    )
    return {
        Acl(principal, operations[operation], resources[resource], name, patterns[pattern])
        for resource, name, pattern, entries in response.resources
        for principal, _, operation, _ in entries
        if resource in resources and operation in operations
    }


def _require_success(code: int, message: str | None) -> None:
    if code == errors.SecurityDisabled.errno:
        raise StreamError(
            "the cluster has no authorizer, so anyone may do anything; set authorizer.class.name"
        )
    if code == errors.ClusterAuthorizationFailedError.errno:
        raise StreamError("only an administrator may set ACLs: that takes Alter on the cluster")
    if code:
        raise StreamError(f"cannot set the ACLs: {message or errors.for_code(code).__name__}")
