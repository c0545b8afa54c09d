"""The authority table's answer for one version of one proposal."""

from typing import Literal, NamedTuple


class Ruling(NamedTuple):
    verdict: Literal["allow", "approval", "deny"]
    """`approval`: only people can release it. `deny`: nobody can."""
    reason: str
    """A stable code. It becomes the decision's reason unless the verdict is `allow`."""
    rules: tuple[str, ...] = ()
    """The ids of the grants or denials that decided."""
    approvals: int = 1
    """How many different reviewers must approve, if the proposal goes to `human` for any reason."""
    detail: str | None = None
    """For people: which limit was passed or which field is lacking. It copies no content."""
    is_for_want_of_knowledge: bool = False
    """A denial that only could not be ruled out."""
    unmet: str | None = None
    """Why each grant did not apply. Receipts keep it, so unlike `detail` it gains no word of a service's."""
