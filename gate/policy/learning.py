"""The policy's settings for learning and withdrawal."""

from typing import Annotated, Literal

from pydantic import Field

from gate.messages.fields import Input, Probability, Quantity
from gate.policy.fields import DAY, HOUR, Seconds


class Exploration(Input):
    rate: Probability = 0.02
    """The share of eligible cases that try a repair which is not the best route."""
    max_extra_loss: Quantity = 0.5
    """A case is eligible if the repair's expected loss is at most this much above the best route's."""


class RaisedAudits(Input):
    """After a warning. Over any n proposals, the extra audits number at most `reserve` + `budget` * n."""

    rate: Probability = 1.0
    """The audit rate while a warning lasts."""
    proposals: Annotated[int, Field(ge=0, le=10**9)] = 400
    """How many of the model's proposals a warning lasts, unless evidence of drift prolongs it."""
    budget: Probability = 0.0075
    """The extra audits that each proposal earns."""
    reserve: Annotated[int, Field(ge=0, le=10**9)] = 600
    """The most extra audits that an agent can save up. It starts with as many."""
    to_learn: Probability = 0.3
    """The share of the reserve that may go on cases whose probability is still vague, without a warning."""


class Learning(Input):
    exploration: Exploration = Exploration()
    """How often the gate tries a repair that is nearly the best, to learn how well it works."""
    raised_audits: RaisedAudits = RaisedAudits()
    """How many extra audits the gate may ask for after an early warning."""
    max_models: Annotated[int, Field(ge=1, le=1_000)] = 16
    """The most model names of one agent that are learned apart. Further names share one record."""


class Silence(Input):
    """That many unanswered audits and that long a wait bring a warning; as much again, a withdrawal."""

    audits: Annotated[int, Field(ge=1, le=10**9)] = 20
    """How many audits must be unanswered before the gate warns."""
    wait: Seconds = DAY
    """How long they must have been unanswered."""
    withdraw: bool = True
    """Where false, silence only warns."""


class Withdrawal(Input):
    fallback: Literal["human", "decline"] = "human"
    """Where work goes that would have needed the automatic answer."""
    outcomes_per_false_alarm: Annotated[int, Field(ge=100, le=10**12)] = 25_000
    """The false-alarm budget of one agent, over all its models, families and routes."""
    reinstatement: Literal["automatic", "manual"] = "automatic"
    """Whether evidence that the model is as good as before ends a withdrawal, or only an operator does."""
    min_outcomes: Annotated[int, Field(ge=1, le=10**9)] = 200
    """The fewest outcomes between a withdrawal for drift and its automatic end. A relapse doubles it."""
    retry_route_after: Seconds = HOUR
    """How long a suspended route rests before exploration may try it. A relapse doubles it."""
    silence: Silence = Silence()
    """What happens when nobody answers the audits."""
