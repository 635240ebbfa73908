"""A late update in a route's own form."""

from promptfreeze.core.request import Kernel, LateUpdate
from promptfreeze.core.routes import Route
from promptfreeze.providers.api import LateChange
from promptfreeze.providers.apis import api_named
from promptfreeze.providers.encoding import thinking_is_off
from promptfreeze.providers.raw_request import field_of
from promptfreeze_protocol.errors import Refusal
from promptfreeze_protocol.models.inputs import RequestParams
from promptfreeze_protocol.models.tasks import PromptTool

# A provider refuses a late effort beside these, or they set the effort themselves.
_RULE_OUT_AN_EFFORT = {"truncation", "context_management", "reasoning", "output_config", "mode", "effort"}
_ANY_UPDATES = (LateUpdate(tools=(PromptTool(name="any"),)), LateUpdate(effort="any"))


def late_changes(update: LateUpdate, route: Route) -> list[LateChange] | None:
    """None unless the route takes all of it."""
    api, changes = api_named(route.api), []
    if update.tools:
        tools = [*map(api.encoder.tool, update.tools)]
        changes.append(api.late_tools(tools, route.facts, replaces=update.replaces))
    if update.effort:
        changes.append(api.late_effort(update.effort, route.facts))
    return [*filter(None, changes)] if all(changes) else None


def free_changes(
    update: LateUpdate, route: Route, kernel: Kernel, params: RequestParams
) -> list[LateChange] | None:
    """None unless it can follow that kernel with no miss."""
    if route.api is None or not route.sends_late_updates:
        return None
    # Without an ordinary tool at the start, the first late one changes the system prompt.
    has_place = any(not tool.defer_loading for tool in kernel.tools)
    if (update.tools and not has_place) or any(t.defer_loading for t in update.tools):
        return None
    thinking = params.thinking if isinstance(params.thinking, dict) else {}
    is_fixed = _RULE_OUT_AN_EFFORT & {*thinking, *(params.extra_body or {})}
    if update.effort and (is_fixed or thinking_is_off(params) or field_of(thinking, "type") == "disabled"):
        return None
    try:
        return late_changes(update, route)
    except Refusal:
        return None


def late_betas(route: Route, kernel: Kernel, params: RequestParams) -> tuple[str, ...]:
    """They go with every request, since adding one later would itself cost a miss."""
    changes = (each for update in _ANY_UPDATES for each in free_changes(update, route, kernel, params) or ())
    return tuple(change.beta for change in changes if change.beta)
