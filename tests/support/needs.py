"""What a test does without a program or a package that it needs."""

import os

import pytest


def missing(what):
    """It skips, except in CI, where a skip would hide that nothing was tested."""
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(f"needs {what}")
