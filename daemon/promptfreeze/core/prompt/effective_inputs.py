"""The inputs in force: the task's own, over its profile's, over the config's defaults."""

from collections.abc import Iterable
from difflib import get_close_matches

from promptfreeze.core.config import Config
from promptfreeze.core.inputs.conventions import CONVENTION_NAMES, DEFAULT_CONVENTIONS
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.inputs import Inputs, RequestParams, Toggles


def effective_inputs(config: Config, own: Inputs) -> Inputs:
    profile = own.profile or config.defaults.profile
    if profile is not None and profile not in config.profiles:
        known = name_choices(profile, config.profiles)
        raise Refusal(Reason.UNKNOWN_PROFILE, f"config.toml has no [profiles.{profile}]. {known}")
    layers = [config.defaults, *([config.profiles[profile]] if profile else []), own]
    fields = {name: value for layer in layers for name, value in layer if value is not None}
    # Switching one thing off must not switch back on what a lower layer switched off.
    toggles = [layer.toggles for layer in layers if layer.toggles]
    fields["toggles"] = Toggles(
        **{
            group: {name: on for layer in toggles for name, on in getattr(layer, group).items()}
            for group in Toggles.model_fields
        }
    )
    fields["params"] = merged_params(*(layer.params for layer in layers))
    return own.model_copy(update=fields | {"profile": profile})


def updated_inputs(old: Inputs, update: Inputs) -> Inputs:
    fields = dict(old) | {name: getattr(update, name) for name in update.model_fields_set}
    return Inputs.model_construct(**{name: value for name, value in fields.items() if value is not None})


def merged_params(*layers: RequestParams | None) -> RequestParams:
    return RequestParams(
        **{name: value for layer in layers if layer for name, value in layer if value is not None}
    )


def chosen_conventions(inputs: Inputs) -> frozenset[str]:
    if inputs.conventions is None:
        return DEFAULT_CONVENTIONS
    for name in inputs.conventions:
        if name not in CONVENTION_NAMES:
            known = name_choices(name, CONVENTION_NAMES)
            raise Refusal(Reason.INVALID_PARAMS, f"conventions: there is no convention {name!r}. {known}")
    return frozenset(inputs.conventions)


def name_choices(wrong: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := get_close_matches(wrong[:100], names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "None is defined."
