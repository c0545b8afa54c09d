"""Monitors: each reads a claim and reports signals for the calibrator and findings for the controller."""
