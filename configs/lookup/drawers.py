"""An environment as TRL has them: `reset` takes a row's columns, and other public methods are tools."""

from typing import Any


class Drawers:
    def reset(self, prompt: str, answer: str, **columns: Any) -> None:
        self.key = prompt.removesuffix("?")
        self.digit = answer
        self.found = False

    def lookup(self, key: str) -> str:
        """
        Looks into a drawer.

        Args:
            key: The drawer's number.
        """
        if key != self.key:
            raise LookupError("This drawer is empty.")
        self.found = True
        return self.digit

    def get_reward(self) -> float:
        return float(self.found)
