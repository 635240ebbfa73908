"""One model call, from its request's copy to the report that the daemon gets."""

import uuid
from pathlib import Path

from attrs import frozen

from promptfreeze.gateway.proxy.pipe import RequestHead
from promptfreeze.observe.fingerprint import read_prompt
from promptfreeze.observe.flat_copies import FlatCopyFinder
from promptfreeze.observe.identity import is_detached, read_purpose, read_speaker
from promptfreeze.observe.projects import Projects
from promptfreeze.providers.apis import api_named, is_compaction, plain_path
from promptfreeze.providers.compile.content import json_object
from promptfreeze_protocol.models.observed import (
    Freezing,
    ObservedAnswer,
    ObservedPrompt,
    ObserveRequestParams,
    Speaker,
)
from promptfreeze_protocol.models.usage import Purpose

from .bodies import Unreadable, decompressed


@frozen(eq=False)
class ModelCall:
    head: RequestHead
    model: str
    speaker: Speaker
    purpose: Purpose | None
    is_detached: bool
    prompt: ObservedPrompt
    pingable_body: bytes | None
    folder: Path | None
    """The project that the agent names."""

    def report(self, workspace: str, answer: ObservedAnswer) -> ObserveRequestParams:
        api = self.head["api"]
        return ObserveRequestParams(
            attempt_id=uuid.uuid4().hex,
            workspace=workspace,
            api=api,
            base_url=api_named(api).base_url_of(plain_path(self.head["url"])),
            model=self.model,
            speaker=self.speaker,
            purpose=self.purpose,
            prompt=self.prompt,
            answer=self._at_asked_tier(answer),
            can_ping=self.pingable_body is not None,
            freezing=Freezing.model_validate(self.head["freezing"]) if "freezing" in self.head else None,
        )

    def _at_asked_tier(self, answer: ObservedAnswer) -> ObservedAnswer:
        """Where a proxy does not say which tier served it, the standard price would be a guess."""
        usage, settings = answer.usage, self.prompt.detail.settings if self.prompt.detail else {}
        asked = {
            name: settings[name]
            for name in ("service_tier", "speed")
            if settings.get(name, "standard_only") != "standard_only" and not getattr(usage, name, None)
        }
        return (
            answer.model_copy(update={"usage": usage.model_copy(update=asked)}) if usage and asked else answer
        )

    def follows(self, earlier: "ModelCall") -> bool:
        """Whether this is probably the next request of the same conversation."""
        if self.speaker != earlier.speaker or self.purpose == "side":
            return False
        return bool(self.speaker.conversation) or self.prompt.messages[:1] == earlier.prompt.messages[:1]


def read_call(head: RequestHead, raw: bytes, projects: Projects, copies: FlatCopyFinder) -> ModelCall:
    headers = {name.lower(): value for name, value in head["headers"]}
    size = len(raw) - head.get("own_size", 0)
    [plain] = decompressed([raw[:size]], headers.get("content-encoding", ""))
    api, body = api_named(head["api"]), json_object(plain) or {}
    request = api.read_request(body, headers)
    if request.model is None:
        raise Unreadable("a request was not JSON with a model")
    prompt = copies.noted(read_prompt(request))
    own = read_prompt(api.read_request(json_object(raw[size:]) or {}, headers)) if raw[size:] else prompt
    speaker = read_speaker(headers)
    folder = projects.named_in(speaker, prompt)
    compacts = is_compaction(head["url"])
    # A subscription's quota is not money, so no cap would hold its pings.
    can_ping = not (speaker.subscription or compacts) and api.ping(body) is not None
    return ModelCall(
        head=head,
        model=request.model,
        speaker=speaker,
        purpose="compaction" if compacts else read_purpose(headers, speaker, prompt),
        is_detached=is_detached(headers),
        prompt=prompt.outline.model_copy(update=projects.finder(folder).find(own)),
        pingable_body=plain if can_ping else None,
        folder=folder,
    )
