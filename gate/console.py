"""The pages for reviewers and operators, served from your own program."""

from gate.server.errors import ConsoleError
from gate.server.in_process import serve
from gate.server.pages.access import Site

__all__ = ["ConsoleError", "Site", "serve"]
