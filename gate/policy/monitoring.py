"""The policy's settings for monitors."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from gate.messages import limits
from gate.messages.content import EvidenceKind
from gate.messages.fields import Input, Name
from gate.policy.fields import Names, Seconds, bare_names_as_entries, listed
from gate.policy.routes import Doubt
from gate.policy.slow import SlowMonitor

Builtin = Literal[
    "confidence",
    "logprobs",
    "samples",
    "evidence",
    "novelty",
    "ambiguity",
    "signals",
    "arithmetic",
    "hedging",
    "completion",
    "effect",
    "deeds",
    "provenance",
    "thread",
]
Proof = Literal["test_output", "command_output", "file_reference", "list"]

_MOST_GAPS = 2


def _phrase(text: str) -> str:
    slots = text.split()
    if not slots or "..." in (slots[0], slots[-1]) or slots.count("...") > _MOST_GAPS:
        raise ValueError(f"must start and end with a word, and hold at most {_MOST_GAPS} gaps (...)")
    if not all(any(map(str.isalnum, word)) for slot in slots if slot != "..." for word in slot.split("|")):
        raise ValueError("must be words, with | between alternatives and ... for a gap: it is not a regex")
    return text


Phrase = Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS), AfterValidator(_phrase)]
"""Words in any case. `a|b` is either word, and `...` is up to four other words of the same sentence."""
PhraseList = Annotated[
    list[Phrase], Field(max_length=500), BeforeValidator(listed, json_schema_input_type=list[str] | str)
]
Advice = Annotated[str, Field(min_length=1, max_length=300)]
Code = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")]


class SelfModel(Input):
    """What an agent is fit for. An area is matched to `self_assessment.area` and to the family."""

    role: str | None = None
    """What the agent is for, in the words that go into its prompt."""
    strong: Names = []
    """The areas in which the agent does well."""
    weak: Names = []
    """The areas in which its answers are less likely to be right."""
    forbidden: Names = []
    """The areas whose work always goes to a person."""
    cues: dict[Name, PhraseList] = {}
    """For a weak or forbidden area: phrases that put a text in it, whatever the agent says."""

    @model_validator(mode="after")
    def _areas_are_distinct(self) -> Self:
        areas = [area.casefold() for area in (*self.strong, *self.weak, *self.forbidden)]
        if twice := sorted({area for area in areas if areas.count(area) > 1}):
            raise ValueError(f"lists {twice[0]!r} twice")
        if unknown := [area for area in self.cues if area not in (*self.weak, *self.forbidden)]:
            raise ValueError(f"has cues for {unknown[0]!r}, which is not a weak or forbidden area")
        return self


class FamilyMonitoring(Input):
    """The monitor settings that stand in a family's entry."""

    split_sentences: bool = False
    """Score each sentence of a text that comes without `claims`."""
    requires_evidence: bool = False
    """Hold back a fact that cites nothing."""


class SourceRule(Input):
    match: Annotated[str, Field(min_length=1, max_length=limits.RESOURCE_CHARACTERS)]
    """A source's name, in which `*` stands for any text. The first rule that matches holds."""
    rank: Annotated[int, Field(ge=-100, le=100)] = 0
    """The higher rank wins a disagreement. An unlisted source has 0."""
    max_age: Seconds | None = None
    """Evidence from this source is stale once it is older than this."""
    superseded_by: str | None = None
    """The source that has replaced this one."""
    amended_by: Names = []
    """The sources that must be cited together with this one."""


class EvidenceSettings(Input):
    max_age: Seconds | None = None
    """Older evidence is stale, unless its source has an age of its own."""
    sources: Annotated[list[SourceRule], Field(max_length=200)] = []
    """The ranks and ages of your sources. The first rule that matches a source holds."""


class DeclaredSignal(Input):
    """A score that agents may send in `signals`."""

    higher_is: Literal["better", "worse", "unknown"] = "better"
    """Which way the score is expected to point, until outcomes show otherwise."""
    min: Annotated[float, Field(ge=-1e15, le=1e15)] = 0
    """The lowest valid score."""
    max: Annotated[float, Field(ge=-1e15, le=1e15)] = 1
    """The highest valid score."""
    probability: bool = False
    """Read it as log-odds, so that 0.99 and 0.9999 differ."""
    required: bool | None = None
    """Hold back a claim that lacks it. By default, one with a limit must be on it or at the top level."""
    block_below: float | None = None
    """A score below this forbids the automatic answer."""
    block_above: float | None = None
    """A score above this forbids the automatic answer."""
    doubt: Doubt = "uncertain"
    """Chooses the repair of a claim that is held back."""

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        if self.max - self.min < 1e-9:
            raise ValueError("min must be below max")
        if self.probability and (self.min, self.max) != (0, 1):
            raise ValueError("a probability runs from 0 to 1, so it takes no other min or max")
        return self


class PhraseEdits(Input):
    phrases: PhraseList | None = None
    """Replaces the shipped phrases."""
    extra_phrases: PhraseList = []
    """Adds to the shipped phrases."""


class ProofRule(Input):
    """One row of the false-evidence table."""

    claims: Annotated[PhraseList, Field(min_length=1)]
    """How a report makes this claim."""
    needs: Advice
    """What proves it, in words for the agent."""
    proof: list[Proof] = []
    """The forms of evidence that prove it. Any one proof under these three keys will do."""
    proof_kinds: list[EvidenceKind] = []
    """An evidence item of one of these kinds proves it."""
    proof_phrases: PhraseList = []
    """An evidence item that has one of these phrases proves it."""
    not_proof: PhraseList = []
    """Shortcuts. An evidence item with one of them proves nothing."""
    evident: bool = True
    """Whether the claim makes a text a completion report, whatever its `kind`."""

    @model_validator(mode="after")
    def _can_be_proved(self) -> Self:
        if not (self.proof or self.proof_kinds or self.proof_phrases):
            raise ValueError("needs one of proof, proof_kinds and proof_phrases")
        return self


class FailureMode(Input):
    phrases: Annotated[PhraseList, Field(min_length=1)]
    """The phrases that give this finding."""
    advice: Advice
    """Tells the agent what is missing."""
    doubt: Doubt = "unproven"
    """The kind of doubt, which chooses the repair."""
    blocks: bool = True
    """Whether the finding forbids the automatic answer."""
    reports_only: bool = True
    """Look in completion reports and code claims alone."""
    unless_proven: bool = False
    """Let it pass where the report has its proof."""
    max_words: Annotated[int, Field(ge=1)] | None = None
    """Look only in texts of at most this many words."""


class CompletionSettings(Input):
    """Entries add to the shipped tables. One with a shipped name replaces that row, and null removes it."""

    proofs: Annotated[dict[Code, ProofRule | None], Field(max_length=100)] = {}
    """What a report can claim, and what proves it, by a code of your choice."""
    failure_modes: Annotated[dict[Code, FailureMode | None], Field(max_length=100)] = {}
    """Phrases that show that a report is not to be trusted, by the finding's code."""
    pasted_output: bool = False
    """Whether a tool's output counts when it stands in the text, where a model can make it up."""


class PluginSettings(Input):
    required: bool = True
    """Whether its failure forbids the automatic answer."""
    timeout: Seconds = 1.0
    """For all the claims of one proposal. The partition waits this long."""
    options: dict[str, Any] = {}
    """Keyword arguments for the plug-in."""


class Monitoring(Input):
    disabled: list[Builtin] = []
    """The built-in monitors that do not run."""
    enabled: list[Literal["novelty", "hedging", "ambiguity"]] = []
    """Signals from the wording alone, which are off because they measure at chance."""
    evidence: EvidenceSettings = EvidenceSettings()
    """How evidence is ranked, and when it is stale."""
    signals: Annotated[dict[Name, DeclaredSignal], Field(max_length=limits.SIGNALS)] = {}
    """The scores that senders may put in a claim's `signals`, by name."""
    hedging: PhraseEdits = PhraseEdits()
    """The phrases that count as hedges, such as "I believe"."""
    ambiguity: PhraseEdits = PhraseEdits()
    """The phrases that show an unclear request, such as "assuming you mean"."""
    completion: CompletionSettings = CompletionSettings()
    """What proves a report that work is done."""
    plugins: Annotated[dict[Name, PluginSettings], Field(max_length=16)] = {}
    """Installed plug-ins run only when named here."""
    slow: dict[Name, SlowMonitor] = {}
    """The monitors that call a model or a service, by name."""

    _bare_names = field_validator("signals", "plugins", mode="before")(bare_names_as_entries)
