"""Feedback to the model: rewards, training data and training. Nothing here is on the decision path."""

from gate.feedback.rewards import reward, reward_function

__all__ = ["reward", "reward_function"]
