"""Slow monitors: what answers a request on `monitor-requests`, for the embedded gate and for Faust alike."""
