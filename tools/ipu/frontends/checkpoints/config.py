"""The entries of a config.json, checked as they are read."""

import json
import math
from dataclasses import dataclass
from typing import Any

from ipu_target.errors import IpuError

ACTIVATIONS = {
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu_erf",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
LARGEST = 1 << 24


@dataclass(frozen=True)
class Config:
    """An entry that is null counts as absent."""

    place: str
    data: dict[str, Any]

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.data.get(key) is None else self.data[key]

    def refusal(self, key: str, advice: str) -> IpuError:
        return IpuError(f"{self.place}: {key} = {json.dumps(self.data.get(key))} is not supported; {advice}")

    def count(self, key: str, default: int | None = None) -> int:
        if type(value := self.get(key, default)) is not int or not 0 < value <= LARGEST:
            raise self.refusal(key, f"expected a whole number from 1 to {LARGEST:,}")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        if type(value := self.get(key, default)) not in (int, float) or not 0 < value < math.inf:
            raise self.refusal(key, "expected a positive number")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            raise self.refusal(key, "expected true or false")
        return value

    def choice(self, key: str, choices: dict[str, Any], default: str | None = None) -> Any:
        if not isinstance(value := self.get(key, default), str) or value not in choices:
            raise self.refusal(key, f"expected one of {', '.join(choices)}")
        return choices[value]

    def only(self, key: str, value: Any) -> None:
        """Refuses an entry that is present with any other value."""
        if self.get(key, value) != value:
            raise self.refusal(key, f"it must be {json.dumps(value)}")

    def table(self, key: str) -> "Config":
        if not isinstance(value := self.get(key, {}), dict):
            raise self.refusal(key, "expected an object")
        return Config(f"{self.place}: {key}", value)
