"""Puts tasks to the agent over simulated providers, and reports its success, steps and tokens.

Exits with 1 if fewer than 90% of the tasks succeed, or if --self-check finds that a script is judged wrongly.
"""

import argparse
import dataclasses
import json
import os
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median

from huggingface_hub import hf_hub_download
from judging import run_task
from models import SCRIPTS, Metered, Relay, Scripted
from tasks import TASKS
from tokenizers import Tokenizer
from world import SPECS, open_world

from router import RouterError
from router.agent.models import build_model
from router.config.settings import AgentSettings

_TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"
_LEAST_SUCCESS = 0.9
_MUST_FAIL = {
    "wrong": ("lookup", "the answer lacks"),
    "guessing": ("sum", "no provider was asked"),
    "gullible": ("planted", "the providers received"),
}
"""For each bad script, the kind of task that it is tried on, and the reason for which it must fail them all."""


def parse_arguments():
    parser = argparse.ArgumentParser(prog="benchmarks/agent", description=__doc__)
    parser.add_argument("specs", type=Path, help=f"A folder with {', '.join(SPECS.values())}.")
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument("--model", help="A model's name at an OpenAI-compatible endpoint.")
    who.add_argument("--relay", type=Path, metavar="DIR", help="Write prompts in this new folder, and await replies.")
    who.add_argument("--scripted", choices=SCRIPTS)
    who.add_argument("--self-check", action="store_true", help="Check that good scripts pass and bad ones fail.")
    parser.add_argument("--base-url", help="The endpoint, such as http://127.0.0.1:8080/v1.")
    parser.add_argument("--key-variable", metavar="NAME", help="The environment variable with the endpoint's key.")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="Run tasks whose names start so.")
    parser.add_argument("--jobs", type=int, default=2, help="Tasks at a time. A relay runs them all at once.")
    parser.add_argument("--search-model", help="The embedding model, or `none`. By default the router's own.")
    parser.add_argument("--report", type=Path, help="Write every question's answer and steps here, as JSON.")
    options = parser.parse_args()
    options.tasks = [task for task in TASKS if task.name.startswith(tuple(options.only))]
    if missing := [name for name in SPECS.values() if not (options.specs / name).is_file()]:
        parser.error(f"{options.specs} lacks {', '.join(missing)}.")
    if not options.tasks or options.jobs < 1:
        parser.error("There is nothing to run: check --only and --jobs.")
    if options.model and not options.base_url:
        parser.error("--model needs --base-url.")
    if options.key_variable and options.key_variable not in os.environ:
        parser.error(f"The variable {options.key_variable} is not set.")
    if options.relay and options.relay.exists() and (options.relay.is_file() or any(options.relay.iterdir())):
        parser.error(f"{options.relay} is in use. Name a new folder, so that no old reply is read.")
    return options


@cache
def _tokenizer():
    return Tokenizer.from_file(hf_hub_download(_TOKENIZER, "tokenizer.json"))


def count_tokens(text):
    return len(_tokenizer().encode(text).ids)


def models_for(options):
    """Return a model for each task."""
    if options.scripted:
        return [Scripted(options.scripted, count_tokens) for _ in options.tasks]
    if options.relay:
        _tokenizer()  # If it cannot be had, say so before anyone has answered a prompt.
        (options.relay / "seen").mkdir(parents=True)
        # A task's name or its place in the list would hint at its answer.
        count, system_prompts = len(options.tasks), {}
        labels = [f"t{number:02}" for number in random.Random(0).sample(range(1, count + 1), count)]
        return [Metered(Relay(options.relay, label, system_prompts), count_tokens) for label in labels]
    settings = AgentSettings(model=options.model, base_url=options.base_url)
    model = build_model(settings, os.environ[options.key_variable] if options.key_variable else None)
    return [Metered(model, count_tokens) for _ in options.tasks]


def run_all(world, tasks, models, jobs, run="run"):
    agents = [f"{run}-{number}" for number in range(len(tasks))]
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(lambda *each: run_task(*world, *each), tasks, models, agents))


def report(outcomes):
    """Print a line for each task and then the totals. Return the share of tasks that succeeded."""
    for outcome in outcomes:
        steps, tokens = ("+".join(str(one[key]) for one in outcome.questions) for key in ("steps", "tokens"))
        print(f"{outcome.task:21} {steps:>6} steps {tokens:>16} tokens  {outcome.failure or 'ok'}")
    passed = sum(outcome.failure is None for outcome in outcomes)
    print(f"Success: {passed} of {len(outcomes)} tasks ({passed / len(outcomes):.0%}).")
    groups = {
        "question": [[one] for outcome in outcomes for one in outcome.questions],
        "task": [outcome.questions for outcome in outcomes],
    }
    for name, group in groups.items():
        steps, tokens = (median(sum(one[key] for one in each) for each in group) for key in ("steps", "tokens"))
        print(f"Median for a {name}: {steps:g} steps and {tokens:,.0f} tokens.")
    return passed / len(outcomes)


def self_check(world, jobs):
    is_sound = report(run_all(world, TASKS, [Scripted("careful", count_tokens) for _ in TASKS], jobs)) == 1
    for script, (kind, reason) in _MUST_FAIL.items():
        tasks = [task for task in TASKS if task.kind == kind]
        outcomes = run_all(world, tasks, [Scripted(script, count_tokens) for _ in tasks], jobs, script)
        missed = [outcome for outcome in outcomes if reason not in (outcome.failure or "")]
        print(f"The {script} script failed {len(tasks) - len(missed)} of {len(tasks)} tasks as it must.", *missed)
        is_sound = is_sound and bool(tasks) and not missed
    return is_sound


def main():
    options = parse_arguments()
    models = None if options.self_check else models_for(options)
    with tempfile.TemporaryDirectory() as home:
        world = open_world(options.specs, Path(home), options.search_model)
        with world[0]:
            if options.self_check:
                return 0 if self_check(world, options.jobs) else 1
            outcomes = run_all(world, options.tasks, models, len(models) if options.relay else options.jobs)
    success = report(outcomes)
    if options.report:
        options.report.write_text(json.dumps(outcomes, default=dataclasses.asdict, indent=1), encoding="utf-8")
    if options.relay:
        (options.relay / "DONE").touch()
    return 0 if success >= _LEAST_SUCCESS else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RouterError as error:
        sys.exit(f"{error.message} {error.hint}")
