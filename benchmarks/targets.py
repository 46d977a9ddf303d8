"""Judges figures against their targets. The tables hold no verdicts; the exit status does."""

from dataclasses import dataclass, field


@dataclass
class Targets:
    misses: list[str] = field(default_factory=list)

    def require(self, met: bool, miss: str) -> None:
        if not met:
            self.misses.append(miss)

    def at_most(self, what: str, value: float, limit: float) -> None:
        self.require(value <= limit, f"{what} is {value:.4g}; the target is at most {limit:.4g}")

    def at_least(self, what: str, value: float, limit: float) -> None:
        self.require(value >= limit, f"{what} is {value:.4g}; the target is at least {limit:.4g}")
