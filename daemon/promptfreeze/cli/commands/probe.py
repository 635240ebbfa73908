"""`promptfreeze probe`."""

import sys
import time
import tomllib
from pathlib import Path

import click
from pydantic import ValidationError

from promptfreeze.adapters.files.text import decode
from promptfreeze.cli.connect import route_key, with_client
from promptfreeze.cli.output import Exit, confirm, json_option, print_json, safe_line, say, yes_option
from promptfreeze.core.wording import dollars, duration, plural
from promptfreeze_protocol.client import Client
from promptfreeze_protocol.errors import Reason, Refusal
from promptfreeze_protocol.models.base import JsonObject
from promptfreeze_protocol.models.inputs import RouteInfo
from promptfreeze_protocol.models.probes import (
    PlanProbeParams,
    ProbeCheck,
    ProbePlan,
    ProbeResult,
    QualityCase,
)

_TOKEN = "probe"
_COLOURS = {"passed": "green", "warning": "yellow", "failed": "red", "refused": "red"}
_EXITS = {"passed": Exit.OK, "refused": Exit.ATTENTION}


@click.command("probe")
@click.argument("route")
@click.option(
    "--compare",
    "compare_with",
    metavar="ROUTE",
    help="The maker's own route to the same model, as the standard for answers and cost.",
)
@click.option("--ttl", "check_ttl", is_flag=True, help="Also wait, and test reuse near the end of the TTL.")
@click.option(
    "--cases",
    "cases_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file of your own quality cases, which the route must pass too.",
)
@click.option("-n", "--dry-run", is_flag=True, help="Show the plan and the last verdict, and send nothing.")
@yes_option
@json_option
@with_client
async def command(
    client: Client,
    route: str,
    compare_with: str | None,
    check_ttl: bool,
    cases_file: Path | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Send paid requests of made-up text to ROUTE, and enable it if it really caches. Asks first.

    Exits with 0 if the route passed, 1 if it was refused or you declined, and 2 if nothing could be learned.
    """
    cases = _read_cases(cases_file) if cases_file else []
    plan = await client.plan_probe(route=route, compare_with=compare_with, check_ttl=check_ttl, cases=cases)
    if dry_run and as_json:
        print_json(plan)
    elif not (as_json and yes):
        _print_plan(plan, err=as_json)
    if dry_run:
        return Exit.OK
    if not yes:
        if not sys.stdin.isatty():
            raise Refusal("not_confirmed", "Nothing was sent: there is no terminal to ask on. Pass --yes.")
        confirm("Send them?")
    client.progress_handlers[_TOKEN] = _print_check
    result = await client.probe_route(
        route=route,
        compare_with=compare_with,
        check_ttl=check_ttl,
        cases=cases,
        plan_id=plan.plan_id,
        api_key=route_key(plan.route),
        compare_api_key=route_key(plan.compare_with) if plan.compare_with else None,
        partial_result_token=None if as_json else _TOKEN,
    )
    if as_json:
        print_json(result)
    else:
        _print_result(result, compared=compare_with is not None)
    return _EXITS.get(result.verdict, Exit.ERROR)


def _read_cases(path: Path) -> list[QualityCase]:
    try:
        given = tomllib.loads(decode(path.read_bytes())[0])
        cases = PlanProbeParams.model_validate({"route": "", **given}).cases
        cause = "it must hold [[cases]] tables, and nothing else"
        if cases and given.keys() == {"cases"}:
            return cases
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}"
    except (OSError, ValueError) as error:
        cause = str(error)
    raise Refusal(Reason.INVALID_PARAMS, f"{path}: {cause}. Nothing was sent.")


def _where(route: RouteInfo) -> str:
    return safe_line(f"{route.name} ({route.model} at {route.base_url})")


def _print_plan(plan: ProbePlan, *, err: bool) -> None:
    lines = [f"Route {_where(plan.route)}, rollout {plan.route.rollout}."]
    if last := plan.last_probe:
        verdict = f"refused it ({last.refusal})" if last.refusal else "passed it"
        lines.append(f"A probe {duration(max(0, time.time() - last.at))} ago {verdict}. {last.summary}")
    if plan.compare_with:
        lines.append(f"Compared with {_where(plan.compare_with)}.")
    lines.append(f"A probe sends {plan.requests} requests, or up to {plan.max_requests} with repeats.")
    if plan.max_cost is None:
        lines.append("Their cost is unknown, because a price is. Set `prices` in config.toml to get a limit.")
    else:
        lines.append(f"They cost at most {dollars(plan.max_cost)}.")
    if plan.wait_seconds:
        lines.append(f"It waits {duration(plan.wait_seconds)} for the TTL.")
    say("\n".join(lines) + "\n", err=err)


def _print_check(value: JsonObject) -> None:
    check = ProbeCheck.model_validate(value)
    say(f"{check.status:<8}", nl=False, fg=_COLOURS.get(check.status))
    say(safe_line(f"{check.name:<15} {check.summary}"))


def _print_result(result: ProbeResult, *, compared: bool) -> None:
    route, reason = result.route, f" ({result.reason})" if result.reason else ""
    if result.checks:
        say()
    say(
        safe_line(f"{result.verdict.capitalize()}{reason}. {result.summary}"), fg=_COLOURS.get(result.verdict)
    )
    say(f"{plural(result.requests, 'request')} sent; cost: {dollars(result.cost)}.")
    if result.verdict == "inconclusive":
        say("Nothing was changed.")
    elif (route.rollout == "enabled") == (result.verdict == "passed"):
        say(f"The route's rollout is now {route.rollout}.")
    else:
        say(f"The route's rollout stays {route.rollout}. Its `rollout` in config.toml has the last word.")
    if result.verdict == "passed" and not compared:
        say("Answers were compared only with this route's own. --compare holds them to the maker's.")
