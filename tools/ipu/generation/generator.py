"""Runs a decoder's programs: the prompt in chunks, and then one token a call."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ipu.api import OVERFLOW_ADVICE, Executable
from ipu.generation.sampling import Sampling
from ipu.generation.text import attached
from ipu_target.errors import IpuError, UsageError, printable
from ipu_target.files import PathLike

if TYPE_CHECKING:
    from ipu_device.simulator import Run

MAX_NEW_TOKENS = 32
COMMAND_BYTES = 4
"""The word by which the host chooses a program."""


@dataclass
class Generation:
    """What a prompt gave. `tokens` are the new ones, and `text` is None for a model with no tokenizer.

    `stop` is `end_of_text`, `length` or `context`. `prefill_cycles` are simulated, and run up to the first new token.
    `logits` has those of each step if they were asked for.
    """

    prompt: list[int]
    tokens: list[int] = field(default_factory=list)
    text: str | None = None
    stop: str = "length"
    prefill_cycles: int = 0
    simulate_seconds: float = 0.0
    logits: list[np.ndarray] = field(default_factory=list, repr=False)


def check_room(prompt: list[int], context: int, max_new_tokens: int) -> None:
    if max_new_tokens < 0:
        raise UsageError(f"the number of new tokens cannot be negative, got {max_new_tokens}")
    if len(prompt) > context:
        raise IpuError(f"the prompt has {len(prompt)} tokens, and the context holds only {context}")


class Generator:
    """A decoder on the simulated chip. `executable` is its package, whose state is the cache."""

    def __init__(self, executable: Executable):
        self.executable, (self.text, self.context, self.weight_bits) = executable, attached(executable.package)
        self._warned = False

    def save(self, path: PathLike) -> None:
        self.executable.save(path)

    def _call(self, program: str, **inputs: Any) -> "Run":
        run = self.executable.simulator.run(inputs, program=program)
        if run.first_nonfinite is not None and not self._warned:
            self._warned = True
            warnings.warn(printable(f"{run.first_nonfinite}; {OVERFLOW_ADVICE}"), RuntimeWarning, stacklevel=2)
        return run

    def feed(self, tokens: list[int], position: int = 0) -> list["Run"]:
        """Enters tokens in the cache from `position` on. The last goes through `decode`, which leaves its logits."""
        programs, runs, done = self.executable.simulator.programs, [], 0
        chunk = programs["prefill"].inputs["tokens"].shape[0] if "prefill" in programs else 0
        while done < len(tokens):
            waiting = len(tokens) - 1 - done
            # A short chunk is padded if that is quicker. What the padding leaves is overwritten before it is seen.
            fits = 0 < chunk <= self.context - position - done
            if fits and min(waiting, chunk) * programs["decode"].cycles > programs["prefill"].cycles:
                name, count, given = "prefill", min(waiting, chunk), (tokens[done:] + [0] * chunk)[:chunk]
            else:
                name, count, given = "decode", 1, [tokens[done]]
            runs.append(self._call(name, tokens=given, position=[position + done]))
            done += count
        return runs

    def logits(self) -> np.ndarray:
        """Those of the last token that was fed."""
        return self._call("logits").outputs["logits"].astype(np.float32)

    def _choose(self, decoded: "Run", sampling: Sampling, random: np.random.Generator) -> tuple[int, list["Run"]]:
        """The next token, and any further calls that it took."""
        if sampling.is_greedy:
            return int(decoded.outputs["token"][0]), []
        held = self.executable.simulator.programs["candidates"].outputs["tokens"].shape[0]
        run = self._call("candidates" if 0 < sampling.count <= held else "logits")
        logits = run.outputs["logits"]
        order = np.argsort(-logits, kind="stable")
        return sampling.draw(logits[order], run.outputs.get("tokens", np.arange(len(order)))[order], random), [run]

    def _steps(self, result: Generation, limit: int, sampling: Sampling, logits: bool) -> Iterator[int]:
        random, waiting, position = np.random.default_rng(sampling.seed), result.prompt, 0
        while len(result.tokens) < limit:
            if position + len(waiting) > self.context:
                result.stop = "context"
                return
            start = time.perf_counter()
            runs = self.feed(waiting, position)
            token, more = self._choose(runs[-1], sampling, random)
            result.simulate_seconds += time.perf_counter() - start
            result.prefill_cycles = result.prefill_cycles or sum(run.cycles for run in runs + more)
            if logits:
                result.logits.append(self.logits())
            result.tokens.append(token)
            yield token
            if token in self.text.stops:
                result.stop = "end_of_text"
                return
            position, waiting = position + len(waiting), [token]

    def generate(
        self,
        prompt: Any,
        max_new_tokens: int = MAX_NEW_TOKENS,
        *,
        stream: Callable[[str], object] | None = None,
        logits: bool = False,
        **sampling: Any,
    ) -> Generation:
        """Continues a text, a list of tokens, or a conversation: a list of dicts with a `role` and a `content`.

        `stream` is called with each piece of the text as it comes. `temperature`, `top_k`, `top_p` and `seed` turn
        on sampling. Each prompt starts afresh.
        """
        result, pieces = Generation(self.text.encode(prompt)), []
        check_room(result.prompt, self.context, max_new_tokens)
        steps = self._steps(result, max_new_tokens, Sampling(**sampling), logits)
        for piece in self.text.pieces(result.prompt, steps) if self.text.tokenizer else (f"{n} " for n in steps):
            pieces.append(piece)
            if stream:
                stream(piece)
        result.text = "".join(pieces) if self.text.tokenizer else None
        return result

    def speed(self, **sampling: Any) -> dict[str, Any]:
        """Simulates one token at the end of the context, where it costs most. The rate includes host transfers."""
        from ipu_device.runtime import HOST_BYTES_PER_SECOND

        runs = self.feed([0], self.context - 1)
        runs += self._choose(runs[0], Sampling(**sampling), np.random.default_rng(0))[1]
        cycles, moved = sum(run.cycles for run in runs), sum(run.host_bytes + COMMAND_BYTES for run in runs)
        seconds = cycles / self.executable.figures["clock_hz"] + moved / HOST_BYTES_PER_SECOND
        figures = {"cycles_per_token": cycles, "host_bytes_per_token": moved, "tokens_per_second": 1 / seconds}
        return figures | {"estimated_share": runs[0].estimated_share}
