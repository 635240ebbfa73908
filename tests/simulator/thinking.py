"""Claude's thinking signatures, which tie a block to its text, its model and everything before it."""

import hashlib

import orjson

from .prompt import Json, Prompt, digest, require


def sign(seal: str, text: str) -> str:
    return f"{seal}.{digest(seal, text)}"


def seal_after(seal: str, signature: str) -> str:
    """The seal of the next thinking block in the same reply."""
    return f"{seal.rpartition('.')[0]}.{digest(signature)}"


class Binding:
    """Follows a prompt as it is read. A seal is `model.prefix.previous thinking block`."""

    def __init__(self, prompt: Prompt, body: Json) -> None:
        self._prompt = prompt
        self._model = digest(body["model"])
        policy = (body.get("thinking") or {}).get("block_binding") or {}
        self._drops = policy.get("prefix_mismatch_behavior") == "drop_block"
        self._fingerprint = hashlib.sha256()
        self._hashed = 0
        self._previous = ""

    def _prefix(self, end: int) -> str:
        if not self._prompt.model.binds_thinking:
            return ""
        for block in self._prompt.blocks[self._hashed : end]:
            if block.kind != "reasoning":
                text = block.text.encode()
                if block.kind != "text":
                    text = orjson.dumps(orjson.loads(text), option=orjson.OPT_SORT_KEYS)
                self._fingerprint.update(b"\0".join((block.role.encode(), text, b"")))
        self._hashed = end
        return self._fingerprint.hexdigest()[:16]

    def seal(self) -> str:
        return f"{self._model}.{self._prefix(len(self._prompt.blocks))}.{self._previous}"

    def check(self, block: Json, index: int, turn_start: int, path: str) -> None:
        signature = block["signature" if block["type"] == "thinking" else "data"]
        seal = signature.rpartition(".")[0]
        require(seal.count(".") == 2, f"{path}: Invalid `signature` in `thinking` block")
        require(
            signature == sign(seal, block.get("thinking", "")),
            f"{path}: `thinking` or `redacted_thinking` blocks in an assistant message cannot be modified",
        )
        model, prefix, previous = seal.split(".")
        if model != self._model:
            self._drop(index, path, "model_binding_mismatch")
        elif self._prompt.model.binds_thinking and (
            prefix != self._prefix(turn_start) or self._previous not in ("", previous)
        ):
            require(self._drops, f"{path}: this `thinking` block is bound to a different conversation")
            self._drop(index, path, "prefix_binding_mismatch")
        else:
            self._previous = digest(signature)

    def _drop(self, index: int, path: str, reason: str) -> None:
        self._prompt.dropped.add(index)
        self._prompt.transformations.append({"type": "thinking_dropped", "path": path, "reason": reason})
