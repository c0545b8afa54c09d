"""Each model's figures over its recent proposals, for status and metrics.

Proposals are counted in blocks. A block is closed once it has enough fair labels of its own, however late
they come, and the window is the open block with the one before it.
"""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from gate.learning.figures import CaseSummary, Figures
from gate.learning.trace import Scope
from gate.state import Kind, State, parts_of

LABELS_PER_BLOCK = 500

_SHADOW = "shadow"


class _Blocks(msgspec.Struct, array_like=True):
    since: float
    """When the window begins."""
    opened_at: float
    number: int = 0
    labels: int = 0
    """Those of the open block."""


_BLOCKS = Kind("learn.blocks", _Blocks, by_model=True)
_FIGURES = Kind("learn.figures", Figures, by_model=True)


class Window(NamedTuple):
    since: float | None
    live: Figures
    shadow: Figures
    drafts: dict[tuple[str, str], Figures]
    """Only the drafts' accuracy, in shadow too, by family and action."""


class RecentFigures:
    def __init__(self, state: State) -> None:
        self._state = state

    def open_block(self, scope: Scope, now: float) -> int:
        blocks = _BLOCKS.get(self._state, scope.agent, scope.model)
        if blocks and blocks.labels < LABELS_PER_BLOCK:
            return blocks.number
        if blocks:
            for old in self._state.keys(_FIGURES, scope.agent, scope.model, str(blocks.number - 1)):
                self._state.delete(old)
        blocks = _Blocks(blocks.opened_at, now, blocks.number + 1) if blocks else _Blocks(now, now)
        self._state.put(_BLOCKS.key(scope.agent, scope.model), blocks)
        return blocks.number

    def count(
        self, scope: Scope, action: str | None, block: int, case: CaseSummary, is_shadow: bool, times: int = 1
    ) -> None:
        blocks = _BLOCKS.get(self._state, scope.agent, scope.model)
        if blocks is None or block < blocks.number - 1:
            return
        is_labelled = case.draft.wrong is not None
        # Cases of one sort share an entry, which keeps what each proposal rewrites small.
        sort = f"{case.ending} {+bool(case.released)}{+is_labelled} {case.passed_judge}"
        key = _FIGURES.key(
            scope.agent, scope.model, str(block), scope.family, action or "", _SHADOW * is_shadow, sort
        )
        figures = self._state.get(key, Figures) or Figures()
        before = figures.wrong_drafts.labels if is_labelled else 0
        figures.count(case, times)
        self._state.put(key, figures)
        if is_labelled and block == blocks.number:
            blocks.labels += figures.wrong_drafts.labels - before
            self._state.put(_BLOCKS.key(scope.agent, scope.model), blocks)

    def window(self, agent: str, model: str) -> Window:
        blocks = _BLOCKS.get(self._state, agent, model)
        window = Window(blocks.since if blocks else None, Figures(), Figures(), defaultdict(Figures))
        for key in self._state.keys(_FIGURES, agent, model):
            figures, (family, action, shadow) = self._state.get(key, Figures) or Figures(), parts_of(key)[4:7]
            window.drafts[family, action].wrong_drafts.add(figures.wrong_drafts)
            (window.shadow if shadow else window.live).add(figures)
        return window
