"""What the host needs beside a decoder's programs: its sizes, its tokenizer and its chat template."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from ipu.frontends.checkpoints.files import Folder
from ipu_target.errors import IpuError
from ipu_target.files import read_text
from ipu_target.package import Attachment, Package

VERSION = 1
ATTACHMENT = "generation.json"


def _raise(message: str) -> NoReturn:
    raise ValueError(message)


@dataclass(frozen=True)
class Text:
    """`tokenizer` is the text of a tokenizer.json, and `special` has the tokens that a template may name."""

    vocabulary: int
    stops: list[int] = field(default_factory=list)
    tokenizer: str = ""
    template: str = ""
    special: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def beside(folder: Folder, vocabulary: int) -> "Text":
        stop = folder.json("generation_config.json").get("eos_token_id")
        stop = folder.json("config.json").get("eos_token_id") if stop is None else stop
        stops = [token for token in (stop if isinstance(stop, list) else [stop]) if type(token) is int]
        if (path := folder.find("tokenizer.json")) is None:
            return Text(vocabulary, stops)
        config = folder.json("tokenizer_config.json")
        template = config.get("chat_template")
        if isinstance(template, list):
            template = next((each.get("template") for each in template if each.get("name") == "default"), None)
        if not template and (file := folder.find("chat_template.jinja")):
            template = read_text(file)
        tokens = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
        special = {key: value for key, value in tokens.items() if key.endswith("_token") and isinstance(value, str)}
        return Text(vocabulary, stops, read_text(path), str(template or ""), special)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        if not self.tokenizer:
            raise IpuError("the model has no tokenizer.json, so its prompt must be given as tokens (--tokens 1,2,3)")
        try:
            tokenizer = Tokenizer.from_str(
                json.dumps(json.loads(self.tokenizer) | {"padding": None, "truncation": None})
            )
        except Exception as error:  # The library raises nothing narrower.
            raise IpuError(f"tokenizer.json cannot be read: {error}") from None
        return getattr(tokenizer, "compile", lambda: tokenizer)()  # From version 1 on, it must be compiled.

    def _chat(self, messages: list[dict[str, str]]) -> str:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if not self.template:
            raise IpuError("the model has no chat template; give the prompt as plain text")
        engine = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        helpers = {"raise_exception": _raise, "strftime_now": datetime.now().strftime}
        try:
            return engine.from_string(self.template).render(
                self.special | helpers, messages=messages, add_generation_prompt=True
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise IpuError(f"the model's chat template failed: {error}") from None

    def encode(self, prompt: Any) -> list[int]:
        """The tokens of a text, of a conversation of `role` and `content` entries, or of a list of tokens."""
        prompt = prompt if isinstance(prompt, str) else list(prompt)
        is_chat = isinstance(prompt, list) and any(isinstance(item, dict) for item in prompt)
        if is_chat or isinstance(prompt, str):
            text = prompt if isinstance(prompt, str) else self._chat(prompt)
            if any("\ud800" <= character <= "\udfff" for character in text):
                raise IpuError("the prompt is not valid UTF-8 text")
            prompt = self._tokenizer.encode(text, add_special_tokens=not is_chat).ids
        if not prompt:
            raise IpuError("the prompt is empty; it needs at least one token")
        for token in prompt:
            if not hasattr(token, "__index__") or not 0 <= token < self.vocabulary:
                raise IpuError(f"the prompt's token {token!r} is not in the vocabulary, 0 to {self.vocabulary - 1}")
        return list(map(int, prompt))

    def pieces(self, prompt: list[int], tokens: Iterable[int]) -> Iterator[str]:
        """The text that the tokens add to the prompt, as they come. A token may end halfway through a character."""
        known, text = list(prompt), ""
        shown = len(self._tokenizer.decode(known).rstrip("\ufffd"))
        for token in tokens:
            known.append(token)
            text = self._tokenizer.decode(known)
            if (whole := len(text.rstrip("\ufffd"))) > shown:
                yield text[shown:whole]
                shown = whole
        yield text[shown:]

    def attachment(self, context: int, bits: int) -> Attachment:
        data = {"version": VERSION, "context": context, "weight_bits": bits, "text": asdict(self)}
        return Attachment(ATTACHMENT, json.dumps(data).encode())


def attached(package: Package) -> tuple[Text, int, int]:
    """The text, the context and the weights' bits of a package that `ipu generate` wrote."""
    if (file := next((each for each in package.attachments if each.name == ATTACHMENT), None)) is None:
        raise IpuError("this package does not generate text; write one with 'ipu generate MODEL -o M.ipuexe'")
    try:
        data = json.loads(file.data)
        if data["version"] != VERSION:
            raise IpuError(f"its {ATTACHMENT} has version {data['version']}, and this release reads version {VERSION}")
        return Text(**data["text"]), int(data["context"]), int(data["weight_bits"])
    except (ValueError, KeyError, TypeError) as error:
        raise IpuError(f"its {ATTACHMENT} is damaged: {error}") from None
