"""Tells that a conversation is over when its agent starts another, as after `/clear`."""

from collections.abc import Collection

from attrs import define, field

from promptfreeze_protocol.models.observed import Observed, ObservedAnswer, Speaker

from .call import ModelCall


@define
class Succession:
    """Only for a gateway that serves one program. Two terminals' agents would look like one."""

    _under_way: Collection[ModelCall]
    _seen: set[str] = field(init=False, factory=set)
    _idle: dict[str, Speaker] = field(init=False, factory=dict)
    """By task: those that wait for their user. One that waits for a tool may have started the other."""
    _ended: set[str] = field(init=False, factory=set)
    _holds_several: bool = field(init=False, default=False)

    def ended_by(self, call: ModelCall, answer: ObservedAnswer, observed: Observed) -> list[str]:
        speaker, task_id = call.speaker, observed.task_id
        if (
            not (speaker.agent and speaker.conversation)
            or speaker.parent
            or observed.attempt.purpose != "turn"
        ):
            return []
        # A user who goes back to an earlier conversation will do so again.
        self._holds_several |= task_id in self._ended
        ended = []
        if task_id not in self._seen and not self._holds_several:
            ended = [
                other
                for other, last in self._idle.items()
                if last.agent == speaker.agent
                and all(each.speaker != last or each.purpose == "side" for each in self._under_way)
            ]
        for each in (*ended, task_id):
            self._idle.pop(each, None)
        self._ended.update(ended)
        self._seen.add(task_id)
        if not answer.calls_tools:
            self._idle[task_id] = speaker
        return ended
