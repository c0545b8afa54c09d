"""Models make up links. This monitor holds back a link that is neither cited nor under a trusted prefix."""

import re

from gate.plugins import Finding, Report, Signal, Subject


class Links:
    signals = {"known": Signal(sign=1)}  # noqa: RUF012

    def __init__(self, trusted: tuple[str, ...] = ()) -> None:
        self.trusted = tuple(trusted)

    def read(self, claim: Subject) -> Report:
        links = [link.rstrip(".,)") for link in re.findall(r"https?://\S+", claim.text)]
        if not links:
            return Report()
        cited = {item.source for item in claim.fields.evidence or ()}
        unknown = [link for link in links if link not in cited and not link.startswith(self.trusted)]
        findings = [Finding("links", "unknown_link", "missing_fact", True, it) for it in unknown[:3]]
        return Report({"known": 1 - len(unknown) / len(links)}, findings)
