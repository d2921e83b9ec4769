"""Turn fragile steps into tested rules, look them up, and measure what they do on fresh runs."""

import argparse
import json

from arcops.cli import agent, options, sampling
from arcops.cli.endpoint import add_endpoint_options, client_from, parameter
from arcops.errors import ArcopsError
from arcops.guidelines.store import Guidelines
from arcops.models.client import Client
from arcops.printable import printable
from arcops.results import to_plain
from arcops.runner.executors import executor_from
from arcops.studies.rules.evaluate import evaluate_guidelines
from arcops.studies.rules.learn import SAMPLES_MIN, learn_guidelines

EXAMPLE = """arcops scan run.tape --base-url URL --model NAME --json > scan.json
arcops guidelines learn rules.toml scan.json --base-url URL --model NAME
arcops guidelines search rules.toml "My mug arrived cracked"
arcops guidelines evaluate rules.toml agent.py:run --inputs seen.jsonl --held-out new.jsonl --scorer agent.py:check"""


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, (summary, add_options, _) in ACTIONS.items():
        [example] = [line for line in EXAMPLE.splitlines() if line.startswith(f"arcops guidelines {name} ")]
        action = actions.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.",
            epilog=f"example:\n  {example}",
            formatter_class=parser.formatter_class,
            allow_abbrev=False,
        )
        action.add_argument("file", metavar="FILE", help="the guidelines, as TOML")
        add_options(action)


def run(args: argparse.Namespace) -> int:
    return ACTIONS[args.action][2](args)


def _learn_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scans", nargs="+", metavar="SCAN", help="a result of `arcops scan --json`")
    add(
        "--samples",
        type=options.at_least(SAMPLES_MIN),
        default=20,
        metavar="N",
        help="samples with a rule, and as many without (default: 20)",
    )
    add("--attempts", type=options.at_least(1), default=2, metavar="N", help="rules to try at a step (default: 2)")
    add(
        "--toward",
        choices=("majority", "recorded"),
        default="majority",
        help="the action to bring about; choose recorded for runs that you know were right (default: majority)",
    )
    sampling.add_sampling_options(parser)
    options.add_output_options(parser)
    add_endpoint_options(parser)
    add = parser.add_argument_group("the model that writes the rules (default: the agent's)").add_argument
    add("--writer-model", metavar="NAME", help="its name")
    add("--writer-base-url", metavar="URL", help="its endpoint, if that is another one")
    add("--writer-api-key-env", metavar="VARIABLE", help="as --api-key-env")
    add("--writer-parameter", type=parameter, action="append", default=[], metavar="NAME=VALUE", help="as --parameter")


def _learn(args: argparse.Namespace) -> int:
    with sampling.resumable(args):
        result = learn_guidelines(
            client_from(args),
            args.scans,
            args.file,
            writer=_writer_from(args),
            samples=args.samples,
            attempts=args.attempts,
            toward=args.toward,
            **sampling.sampling_arguments(args),
        )
    options.emit(result, args)
    return sampling.status(result.complete, args)


def _writer_from(args: argparse.Namespace) -> Client | None:
    if not (args.writer_model or args.writer_base_url or args.writer_api_key_env or args.writer_parameter):
        return None
    elsewhere = args.writer_base_url not in (None, args.base_url)
    if elsewhere and not args.writer_model:
        raise ArcopsError("--writer-base-url names another endpoint. Name its model with --writer-model.")
    writer = Client(
        args.writer_base_url or args.base_url,
        args.writer_model or args.model,
        api=None if elsewhere else args.api,
        # The agent's key does not go to another endpoint.
        api_key_env=args.writer_api_key_env or (None if elsewhere else args.api_key_env),
        parameters=dict(args.writer_parameter),
        timeout_s=args.request_timeout,
    )
    writer.check_key()
    return writer


def _search_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="+", metavar="TASK", help="the task's text")
    parser.add_argument("--json", action="store_true", help="print the rules as JSON, and nothing else")


def _search(args: argparse.Namespace) -> int:
    guidelines = Guidelines(args.file)
    matches = guidelines.search(" ".join(args.task))
    if args.json:
        rules = [to_plain(rule) | {"similarity": similarity} for rule, similarity in matches]
        print(json.dumps({"revision": guidelines.revision, "rules": rules}, indent=2))
        return 0
    for rule, similarity in matches:
        print(printable(f"{'always' if rule.always else f'{similarity:.3f}':6}  {rule.text}"))
    if not matches:
        print(printable(f"No rule in {args.file} is similar enough to this task."))
    return 0


def _evaluate_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="the agent, as module:function or file.py:function, with no rules of its own")
    add("--inputs", required=True, metavar="FILE", help="the tasks that the rules were learned on")
    add("--held-out", metavar="FILE", help="similar tasks that they were not learned on")
    add("--scorer", required=True, metavar="FUNCTION", help="as for `arcops repeat`")
    add("--runs", type=options.at_least(1), default=5, metavar="N", help="runs a task in each of 3 arms (default: 5)")
    agent.add_agent_options(parser)
    add("--threshold", type=float, metavar="SCORE", help="the lowest score that counts as a pass")
    agent.add_effort_options(parser)
    add("--out", type=options.output_file, metavar="FILE", help="write a row a run; the same command resumes")
    add("--overwrite", action="store_true", help="replace --out")
    options.add_output_options(parser)


def _evaluate(args: argparse.Namespace) -> int:
    shared = ("held_out", "scorer", "runs", "capture", "include", "threshold", "jobs", "out", "overwrite")
    with sampling.resumable(args), executor_from(args.executor) as executor:
        result = evaluate_guidelines(
            args.target,
            args.inputs,
            args.file,
            timeout_s=args.timeout,
            executor=executor,
            **{name: getattr(args, name) for name in shared},
        )
    options.emit(result, args)
    return sampling.status(result.complete, args)


ACTIONS = {
    "learn": ("write a rule for each fragile step, and keep those that help", _learn_options, _learn),
    "search": ("print the rules that a task would get", _search_options, _search),
    "evaluate": ("run an agent live without and with the rules, and compare", _evaluate_options, _evaluate),
}
