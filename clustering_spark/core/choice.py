"""A value that was chosen for the user, with the evidence."""

from dataclasses import dataclass
from typing import Any

_RUNNERS_UP = 3


@dataclass(frozen=True)
class Choice:
    parameter: str
    criterion: str
    curve: list[dict[str, float]]  # Each has `value` and `score`, and maybe more.
    ranking: list[float]  # Values, best first.
    clear_structure: bool
    still_improving: bool = False  # At the end of the range that was allowed.

    @property
    def warnings(self) -> list[str]:
        chosen = f"{self.parameter} = {self.ranking[0]:g}"
        if not self.clear_structure:
            return [
                f"The data has no clear cluster structure. {chosen} scored best, but its "
                "clusters are one of many ways to cut up a single cloud."
            ]
        if self.still_improving:
            return [
                f"There may be finer clusters too: the score is still improving at {self.parameter}"
                f" = {self.curve[-1]['value']:g}. {chosen} was taken, by the {self.criterion}. "
                "To look for them, raise maxK."
            ]
        return []

    def describe(self) -> dict[str, Any]:
        """The facts for a summary."""
        return {
            "clear_structure": self.clear_structure,
            "choice": {
                "parameter": self.parameter,
                "criterion": self.criterion,
                "chosen": self.ranking[0],
                "runners_up": self.ranking[1 : 1 + _RUNNERS_UP],
                "clear_structure": self.clear_structure,
                "curve": self.curve,
            },
        }


def in_words(choice: dict[str, Any]) -> str:
    """A summary's `choice` as a sentence or two."""
    others = ", ".join(f"{value:g}" for value in choice["runners_up"])
    chosen = f"Chose {choice['parameter']} = {choice['chosen']:g} by {choice['criterion']}."
    return f"{chosen} Runners-up: {others}." if others else chosen
