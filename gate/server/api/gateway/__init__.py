"""LiteLLM's generic guardrail API. LiteLLM posts each request to a model, and later its response."""
