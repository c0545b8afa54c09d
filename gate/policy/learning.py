"""The policy's settings for learning and withdrawal."""

from typing import Literal

from gate.messages.fields import Input, Probability, Quantity


class Exploration(Input):
    rate: Probability = 0.02
    """The share of eligible cases that try a repair which is not the best route."""
    max_extra_loss: Quantity = 0.5
    """A case is eligible if the repair's expected loss is at most this much above the best route's."""


class Learning(Input):
    exploration: Exploration = Exploration()


class Withdrawal(Input):
    fallback: Literal["human", "decline"] = "human"
    """Where work goes that would have needed the automatic answer."""
