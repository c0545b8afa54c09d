"""Whether a deployment can take a folder's agents, and what becomes of the entries that are no agent's."""

from collections.abc import Collection, Iterator

from gate.admin.moving.folder import Folder, MoveRefused
from gate.admin.policy_changes import changes_between
from gate.controller.context import FILED
from gate.controller.handlers.control import edition_in
from gate.controller.handlers.erasure import ERASURE, Erasure
from gate.kafka.stopped import POLICY, Survey, agent_of
from gate.messages.outputs import timestamp
from gate.policy.load import Edition
from gate.policy.model import Policy
from gate.state import Change, parts_of, unpacked


def may_clash(folder: Folder, agents: Collection[str], key: str) -> bool:
    """Whether this entry of a deployment's stands in the way of the move."""
    kind, name, *_ = parts_of(key)
    return agent_of(key) in agents or (kind == FILED.name and name in folder.erased_at)


def require_no_clash(folder: Folder, agents: Collection[str], surveys: list[Survey]) -> None:
    sought = {key for survey in surveys for key in survey.sought}
    if known := sorted({agent_of(key) for key in sought}.intersection(agents)):
        raise MoveRefused(
            f"the deployment already has a state for {_some(known)}, and two states of one agent cannot be "
            "joined. Move to new topics, under another --prefix"
        )
    # A server applies an erasure's receipt to all agents, so both sides must have carried it out.
    there = {parts_of(key)[1]: it for key, it in surveys[0].shared.items() if key.startswith(ERASURE.key(""))}
    for subject in sorted({parts_of(key)[1] for key in sought} - there.keys()):
        erasure = folder.store.entry(ERASURE.key(subject))
        raise MoveRefused(f"the deployment holds content of a subject {_erased(erasure)}; erase it there too")
    for subject in sorted(there.keys() - folder.erased_at.keys()):
        if any(folder.store.keys(FILED.key(subject, ""))):
            raise MoveRefused(
                f"{folder.path} holds content of a subject {_erased(there[subject])}; "
                "erase it in the folder too, with `gate erase --state`"
            )


def policy_of(survey: Survey) -> Edition | None:
    return edition_in(entry.value) if (entry := survey.shared.get(POLICY)) and entry.value else None


def policy_after(folder: Folder, surveys: list[Survey]) -> Edition:
    """The folder's, unless the deployment has decided under another, or has one that is no older."""
    ours, theirs = folder.edition, policy_of(surveys[0])
    if theirs is None:
        return ours
    is_newer = ours.digest == theirs.digest or ours.policy.revision > theirs.policy.revision
    return ours if is_newer and not any(it.has_had_agents for it in surveys) else theirs


def differences(ours: Policy, theirs: Policy, agents: Collection[str]) -> list[str]:
    """What would change for the folder's agents."""
    if missing := sorted(ours.agents.keys() & agents - theirs.agents.keys()):
        raise MoveRefused(
            f"the deployment's policy stays in force, and it lacks {_some(missing)}. Add the folder's agents "
            "and their rules to it under the same ids, with `gate policy apply`, and try again"
        )
    others = (ours.agents.keys() | theirs.agents.keys()) - (ours.agents.keys() & agents)
    return [it.words for it in changes_between(_without(ours, others), _without(theirs, others))]


def shared_entries(ours: list[Change], survey: Survey, *, with_policy: bool) -> Iterator[Change]:
    """What a partition gets of them. But for the policy, it keeps what it has."""
    if with_policy:
        yield from (Change(key, None, None) for key in survey.shared if parts_of(key)[0] == POLICY)
    for it in ours:
        if with_policy if parts_of(it.key)[0] == POLICY else it.key not in survey.shared:
            yield it


def _without(policy: Policy, agents: set[str]) -> Policy:
    rules = {
        section: [it for it in getattr(policy, section) if not (it.agent and agents.issuperset(it.agent))]
        for section in ("grants", "denials")
    }
    kept = {name: it for name, it in policy.agents.items() if name not in agents}
    return policy.model_copy(update={"agents": kept, **rules})


def _erased(entry: Change) -> str:
    erasure = unpacked(entry.key, entry.value or b"", Erasure)
    return f"whom {erasure.operator} erased at {timestamp(erasure.at)} (receipt {erasure.id})"


def _some(agents: list[str]) -> str:
    return ", ".join(map(repr, agents[:5])) + (f" and {len(agents) - 5:,} more" if len(agents) > 5 else "")
