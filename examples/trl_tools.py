"""A tool and an environment, as TRL takes them. The model reads their type hints and docstrings."""

from typing import Any


def multiply(a: int, b: int) -> int:
    """Multiplies two integers.

    Args:
        a: The first integer.
        b: The second integer.

    Returns:
        Their product.
    """
    return a * b


class Guessing:
    """Each episode has an object of its own, whose public methods are tools."""

    def reset(self, secret: int, **row: Any) -> str:
        """What it returns is added to the prompt."""
        self._secret, self._guesses, self._found = secret, 0, False
        return " It is between 1 and 100."

    def guess(self, number: int) -> str:
        """Compares a number with the secret one.

        Args:
            number: The guess.
        """
        self._guesses += 1
        self._found |= number == self._secret
        return "right" if number == self._secret else "too low" if number < self._secret else "too high"

    def get_reward(self) -> float:
        return 1 / self._guesses if self._found else 0
