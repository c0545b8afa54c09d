"""Whether one grant or one denial applies to a request. What the request lacks counts against it in both."""

from collections.abc import Iterator
from functools import partial

from gate.authority.conditions import Check, Truth, leaves_of, lies_under
from gate.authority.patterns import ResourcePattern
from gate.authority.releases import Releases
from gate.authority.request import Request
from gate.authority.spelling import is_plain_name, skeleton
from gate.policy.conditions import Step, steps_of
from gate.policy.globs import Glob
from gate.policy.rules import Denial, Grant, Rule

_LABELS = ("purpose", "model", "family")


def names_match(patterns: list[str] | None, name: str) -> bool:
    return patterns is None or any(Glob(pattern).matches(name) for pattern in patterns)


def _labels_of(rule: Rule) -> list[tuple[str, list[str]]]:
    return [(label, names) for label in _LABELS if (names := getattr(rule, label)) is not None]


class GrantMatcher:
    def __init__(self, grant: Grant, releases: Releases) -> None:
        self._releases = releases
        self.grant = grant
        self._patterns = [*map(ResourcePattern, grant.resource or ())]
        self._labels = [(label, [*map(Glob, names)]) for label, names in _labels_of(grant)]
        self._checks = [Check(condition, denies=False) for condition in grant.when]
        self._only = None if grant.only_arguments is None else [*map(steps_of, grant.only_arguments)]
        self._needs_amount = grant.max_amount is not None or any(it.amount is not None for it in grant.budget)
        self._needs_resource = bool(grant.resource) or any(it.each == "resource" for it in grant.budget)

    def objection(self, request: Request, now: float) -> str | None:
        """Why the grant does not cover the request, budgets aside, or None if it does."""
        grant, resource = self.grant, request.resource
        if not grant.in_force(now):
            return "is not in force"
        if resource is None:
            if self._needs_resource:
                return "needs a resource"
        elif self._patterns and not any(pattern.covers(resource) for pattern in self._patterns):
            return "does not cover the resource"
        for label, globs in self._labels:
            if (name := getattr(request, label)) is None:
                return f"needs a {label}"
            if not any(glob.matches(name) for glob in globs):
                return f"does not cover the {label}"
        if request.amount is None:
            if self._needs_amount:
                return "needs an amount"
        elif grant.max_amount is not None and request.amount > grant.max_amount:
            return f"allows an amount of at most {grant.max_amount}"
        if grant.require_idempotency_key and not request.has_idempotency_key:
            return "needs an idempotency_key"
        if self._only is not None and not self._has_only(self._only, request):
            return "does not allow one of the arguments"
        for check in self._checks:
            if not (truth := check.truth(request.arguments, request.facts, request.alphabet, now)):
                verb = "cannot check" if truth is None else "does not allow this value of"
                return f"{verb} {check.place}"
        for each in ("thread", "subject"):
            if getattr(request, each) is None and any(it.each == each for it in grant.budget):
                return f"needs a {each}"
        for after in grant.after:
            if not self._releases.has(request, partial(names_match, after.action), after.same, widely=False):
                same = f" with the same {' and '.join(after.same)}" if after.same else ""
                earlier = f"needs {' or '.join(after.action)}{same} earlier in the thread"
                return "needs a thread" if request.thread is None else earlier
        return None

    def _has_only(self, allowed: list[tuple[Step, ...]], request: Request) -> bool:
        """The action's own amount and resource count as arguments, unless the grant bounds them."""
        paths = [path for path, _ in leaves_of(request.arguments)]
        if request.action.amount is not None and self.grant.max_amount is None:
            paths.append(("amount",))
        if request.action.resource is not None and not self.grant.resource:
            paths.append(("resource",))
        return all(lies_under(it, allowed) for it in paths)


class WideNames:
    """A denial's names, which hold in any case and with any separators."""

    def __init__(self, names: list[str]) -> None:
        self._globs = [Glob(name.casefold()) for name in names]
        self._skeletons = {skeleton(name) for name in names if "*" not in name}

    def match(self, name: str) -> bool:
        return any(glob.matches(name.casefold()) for glob in self._globs) or skeleton(name) in self._skeletons


class DenialMatcher:
    def __init__(self, denial: Denial, known_names: frozenset[str], releases: Releases) -> None:
        self._releases = releases
        self._after = [(WideNames(it.action), it.same) for it in denial.after]
        self.denial = denial
        self._known_names = known_names
        self._actions = WideNames(denial.action) if denial.action else None
        self._patterns = [*map(ResourcePattern, denial.resource or ())]
        self._labels = [(label, WideNames(names)) for label, names in _labels_of(denial)]
        self._checks = [Check(condition, denies=True) for condition in denial.when]

    def concerns(self, action: str) -> bool:
        return self._actions is None or any(map(self._actions.match, (action, action.rpartition("::")[2])))

    def unknowns(self, request: Request, now: float) -> list[str] | None:
        """None if the request escapes the denial; else the fields, if any, that could not be tested."""
        if not self.denial.in_force(now):
            return None
        fields = []
        for field, truth in self._tests(request, now):
            if truth is False:
                return None
            if truth is None:
                fields.append(field)
        return fields

    def is_for_a_person(self, request: Request, unknowns: list[str]) -> bool:
        return any(
            it.place in unknowns and it.is_for_a_person(request.arguments, request.facts)
            for it in self._checks
        )

    def _tests(self, request: Request, now: float) -> Iterator[tuple[str, Truth]]:
        resource, amount, floor = request.resource, request.amount, self.denial.above_amount
        if self._patterns:
            yield "resource", None if resource is None else any(it.touches(resource) for it in self._patterns)
        if floor is not None:
            yield "amount", None if amount is None else amount > floor
        for label, names in self._labels:
            name = getattr(request, label)
            is_legible = name is not None and (name in self._known_names or is_plain_name(name))
            yield label, names.match(name) if is_legible else None
        for check in self._checks:
            yield check.place, check.truth(request.arguments, request.facts, request.alphabet, now)
        for names, same in self._after:
            field = "thread" if request.thread is None or not same else f"arguments.{same[0]}"
            yield field, self._releases.has(request, names.match, same, widely=True)
