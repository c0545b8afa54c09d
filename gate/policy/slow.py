"""The policy's settings for slow monitors and facts. They travel in every request, so they hold no secret."""

import ipaddress
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, TypeAdapter, model_validator

from gate.messages import limits
from gate.messages.content import Kind
from gate.messages.fields import Input, Name, Probability, Quantity
from gate.policy.conditions import Path, Reference, or_fact, steps_of
from gate.policy.fields import HOUR, Names, Seconds, listed
from gate.policy.identities import Identity
from gate.policy.routes import Doubt

_TOKEN_PREFIX = "GATE_SCORER_TOKEN"

_OWN_FIELDS = {
    "entailment": ("model", "model_revision", "doubt_below", "block_below", "max_passages", "max_samples"),
    "http": ("url", "token_env", "signals"),
    "llm": ("url", "token_env", "model", "rubric", "doubt_below", "block_below"),
}
QUEUE_SECONDS = 300.0
"""The longest that a request waits for its turn at a service that is answering others."""
FACT = "fact:"
"""Before a fact's name, where a monitor's name would stand."""


def _url(url: str) -> str:
    parts = urlsplit(url)
    is_plain = url.isascii() and url.isprintable() and not set(url) & set(" \\#")
    if not is_plain or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL such as https://scorer.example.com/score")
    if "@" in parts.netloc:
        raise ValueError("must hold no user name or password: name a variable in token_env")
    return url


def _token_variable(name: str) -> str:
    # Otherwise a policy could have any secret of the scorer's environment sent to its URL.
    if name != _TOKEN_PREFIX and not (name.startswith(f"{_TOKEN_PREFIX}_") and name.isidentifier()):
        raise ValueError(f"must name an environment variable: {_TOKEN_PREFIX} or {_TOKEN_PREFIX}_SOMETHING")
    return name


def _is_private(url: str) -> bool:
    """Whether nobody on the network can read what is sent there."""
    parts = urlsplit(url)
    if parts.scheme == "https" or parts.hostname == "localhost":
        return True
    try:
        return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


SignalName = Annotated[
    str, StringConstraints(min_length=1, max_length=40, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")
]
Kinds = Annotated[list[Kind], BeforeValidator(listed, json_schema_input_type=list[Kind] | Kind)]

Url = Annotated[str, Field(max_length=limits.RESOURCE_CHARACTERS), AfterValidator(_url)]


class Service(Identity):
    """What is asked outside the transaction. With `keys`, the replies must be signed."""

    url: Url | None = None
    """Where the request is posted. It is written to Kafka, so it must hold no secret."""
    token_env: Annotated[Name, AfterValidator(_token_variable)] | None = None
    """The variable, in the scorer's own environment, that holds a bearer token."""
    timeout: Seconds = 10.0
    """How long one call may take, up to an hour."""

    @model_validator(mode="after")
    def _is_safe_to_call(self) -> Self:
        if self.url and self.token_env and not _is_private(self.url):
            raise ValueError("token_env needs an https url, or one on this machine")
        if self.timeout > HOUR:
            raise ValueError("timeout must be at most 1h")
        return self


_PATH = TypeAdapter(Path)


def _by_name(same: Any) -> Any:
    names = listed(same)
    return (
        {it: it for it in names} if isinstance(names, list) and all(type(it) is str for it in names) else same
    )


class Fact(Service):
    """What a tool returned in the conversation, or what a service of yours knows about an action.

    An embedded gate can call a function in place of the service.
    """

    actions: Annotated[Names, Field(min_length=1)]
    """The actions for which it is looked up."""
    max_age: Seconds = 30.0
    """It is looked up again if it is older than this when the action is decided on."""

    tools: Annotated[Names, Field(alias="from", min_length=1, exclude=True)] = []
    """The latest result of one of these tools. It is as good as whoever sends the conversation."""
    same: Annotated[
        dict[Name, Annotated[str | Reference, or_fact(_PATH.validate_python, str)]],
        Field(max_length=8, exclude=True),
        BeforeValidator(_by_name, json_schema_input_type=str | list[str] | dict[str, str | Reference]),
    ] = {}
    """The tool's arguments that must equal the action's. A mapping names another argument, or a fact."""

    @property
    def rests_on(self) -> list[str]:
        """The facts that `same` names."""
        return [str(steps_of(it.fact)[0]) for it in self.same.values() if isinstance(it, Reference)]

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.tools and (foreign := sorted(self.model_fields_set - {"tools", "same", "actions"})):
            raise ValueError(f"{', '.join(foreign)}: only for a service, so it cannot go with from")
        if bool(self.tools) != ("same" in self.model_fields_set):
            raise ValueError("from and same need each other; for a tool without arguments, write same: []")
        if any("*" in it for it in self.tools):
            raise ValueError("from takes the names of tools, and no pattern")
        for name, it in self.same.items():
            if "[*]" in it if isinstance(it, str) else it.is_list or it.take or it.times is not None:
                raise ValueError(f"same must name one value for {name}")
        return self

    @model_validator(mode="after")
    def _can_be_fresh(self) -> Self:
        if self.max_age <= self.timeout:
            raise ValueError("max_age, 30s unless given, must be longer than timeout, 10s unless given")
        return self


class Score(Input):
    """One number from 0 to 1 that an HTTP scorer gives each claim."""

    higher_is: Literal["better", "worse"] = "better"
    """Whether a higher score is better or worse."""
    doubt_at: Probability | None = None
    """A score this bad or worse names `doubt` as the cause of doubt, which chooses the repair."""
    block_at: Probability | None = None
    """A score this bad or worse also forbids the automatic answer."""
    doubt: Doubt = "uncertain"
    """The kind of doubt of the finding, which chooses the repair."""


class SlowMonitor(Service):
    """A monitor that runs outside the controller."""

    scorer: Literal["entailment", "http", "llm"]
    """What gives the scores: a local inference model, a service of yours, or an LLM as a judge."""
    required: bool = False
    """Ask before every automatic answer, not only where the scores could change the route."""
    cost: Quantity = 0.0
    """Of one call, in units of loss. Unless it is required, it is asked only where it is worth that."""
    agents: Names | None = None
    """The agents whose claims it scores; by default, all."""
    families: Names | None = None
    """The families that it scores; by default, all. A missing or unlisted one is always scored."""
    kinds: Kinds | None = None
    """The kinds of claim that it scores; by default, all."""

    model: Name | None = None
    """A natural language inference model: its name on the Hugging Face hub, or a folder.

    For `llm`, the model's name at the endpoint.
    """
    model_revision: Name | None = None
    """The hub's commit, tag or branch."""
    doubt_below: Probability = 0.5
    """A claim whose evidence entails it with a lower probability is in doubt for want of a fact."""
    block_below: Probability | None = None
    """A claim whose evidence entails it with a lower probability, or that has none, is never answered."""
    max_passages: Annotated[int, Field(ge=1, le=limits.EVIDENCE)] = 8
    """The most passages of evidence read for a claim: those that share most words with it."""
    max_samples: Annotated[int, Field(ge=0, le=limits.SAMPLES)] = 10
    """How many of a claim's samples are grouped by meaning."""

    rubric: Annotated[str, Field(min_length=1, max_length=20_000)] | None = None
    """For `llm`: what a proposal must be to pass, in your own words."""
    signals: Annotated[dict[SignalName, Score], Field(min_length=1, max_length=limits.SIGNALS)] = {
        "score": Score()
    }
    """The scores that the HTTP scorer must give every claim."""

    @model_validator(mode="after")
    def _fits_scorer(self) -> Self:
        for scorer, names in _OWN_FIELDS.items():
            foreign = [name for name in names if name not in _OWN_FIELDS[self.scorer]]
            if changed := [it for it in foreign if getattr(self, it) != SlowMonitor.model_fields[it].default]:
                raise ValueError(f"{', '.join(changed)}: only for the scorer {scorer}")
        if self.scorer != "entailment" and self.url is None:
            raise ValueError(f"the scorer {self.scorer} needs a url")
        if self.scorer == "entailment" and self.model is None:
            raise ValueError("the scorer entailment needs a model: a Hugging Face name, or a folder")
        if self.scorer == "llm" and (self.rubric is None or self.model is None):
            raise ValueError("the scorer llm needs a model and a rubric")
        if self.can_block and not self.required:
            # An optional monitor is not asked where the answer is safe enough, so it could not stop one.
            raise ValueError("block_below and block_at need required: true")
        return self

    @property
    def can_block(self) -> bool:
        return self.block_below is not None or any(it.block_at is not None for it in self.signals.values())
