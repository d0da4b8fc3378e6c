"""Making a plan for one caller, as things stand now."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from router.audit import new_id
from router.catalog import Entry, issuers
from router.catalog.attributes import inputs_from
from router.exact import exactjson
from router.model.errors import InvalidArguments, NoPlan, RouterError, did_you_mean
from router.model.plans import Edge, Plan, PlanPreference, PlanStep
from router.model.units import Money
from router.planner import ordering, policy_notes, search
from router.planner.actions import Action, ActionInput, graph_of
from router.planner.search import Fact, SearchAction
from router.policy import CallerAccess

_MAX_WANTED = 50
_UNKNOWN_MS = 1000
_UNKNOWN_COST = 10**9


@dataclass(frozen=True, kw_only=True)
class Quote:
    """One provider that could serve a step."""

    provider: str
    cost: Money | None
    comparable_cost: int | None
    """The cost converted by the exchange rates, so that costs in different currencies compare."""
    latency_ms: int | None


class Quoter(Protocol):
    """The planner's view of the gateway: what providers would cost, and whether limits allow the calls."""

    def quotes(self, name: str, prefer: PlanPreference, issuer: str | None) -> Iterator[Quote]:
        """Yield the providers, best first. Raises if policy, a suspension, a quota or a budget stops them all."""

    def check_limits(self, providers: Sequence[str]) -> None:
        """Raise if one call to each of these providers would exceed a limit."""


@dataclass
class Planner:
    """Finds the cheapest or fastest steps that lead from what one caller has to what it wants."""

    access: CallerAccess
    quoter: Quoter
    want: Sequence[str]
    have: Mapping[str, Any]
    prefer: PlanPreference
    failed: Collection[str] = ()
    started: Mapping[str, PlanStep] = field(default_factory=dict)
    """When replanning: steps that are done or running, and so cost nothing more."""

    def __post_init__(self) -> None:
        _check_request(self.want, self.have, self.prefer)
        self._graph, self._vocabulary = graph_of(self.access.revision), self.access.revision.vocabulary
        self.want = tuple({self._resolve(name).name: None for name in self.want})
        self._quotes: dict[str, list[Quote] | RouterError] = {}
        self._remaining_quotes: dict[str, Iterator[Quote]] = {}

    def plan(self) -> Plan:
        """Make the plan. Raises NoPlan, naming the input that is missing or the rule that blocks it."""
        steps, optimal, stopped = self._search(self.want, {})
        for step in steps:
            self._check_issuer(step)
        ends: dict[str, int] = {}
        totals: Counter[str] = Counter()
        for step in steps:
            ends[step.name] = (step.latency_ms or 0) + max((ends[name] for name in step.after), default=0)
            if money := step.cost and Money.parse(step.cost):
                totals[money.currency] += money.micros
        return Plan(
            id=new_id(),
            want=tuple(self.want),
            have=dict(self.have),
            prefer=self.prefer,
            steps=steps,
            cost=tuple(str(Money(micros, currency)) for currency, micros in sorted(totals.items())),
            latency_ms=max(ends.values()),
            optimal=optimal,
            revision=self.access.revision.number,
            notes=tuple(self._notes(steps, optimal, stopped)),
        )

    def steps(self, goals: Sequence[str], keeping: ordering.Takes) -> tuple[PlanStep, ...]:
        """Replan: return the steps that have started, those in `keeping`, and the best ones for these goals."""
        return self._search(goals, keeping)[0]

    def choice_of(self, step: PlanStep) -> int:
        """Return the index of a step's provider among those that a call would try, or 0 if it is not among them."""
        first = self._quote(step.name)
        if isinstance(first, RouterError) or first.provider == step.provider:
            return 0
        return next((n for n, quote in enumerate(self._all_quotes(step.name)) if quote.provider == step.provider), 0)

    def reachable(self, goals: Sequence[str]) -> Mapping[Fact, SearchAction]:
        return search.earliest(self._search_actions(goals))

    def revalidate(self, plan: Plan) -> tuple[PlanStep, ...]:
        """Check a plan that may have been edited or outlived its revision, and recompute its order and estimates."""
        takes, hint = {step.name: step.takes for step in plan.steps}, "Make the plan again."
        for name in dict.fromkeys([*self.want, *takes]):
            action = self._resolve(name)
            if name != action.name or name not in takes or (action.writes and action.name not in self.want):
                raise NoPlan(
                    f"The plan lacks the wanted step {name}, or has it as a write that is not wanted.", hint=hint
                )
            edges = {input.argument: input.edges for input in self._missing_inputs(action)}
            if edges.keys() != takes[name].keys() or not all(
                edge in edges[argument] and edge.step in takes for argument, edge in takes[name].items()
            ):
                raise NoPlan(f"The plan's inputs for {name} no longer match the catalog.", hint=hint)
        return self._assemble(takes, {step.name: self.choice_of(step) for step in plan.steps})

    def _search(
        self, goals: Sequence[str], keeping: ordering.Takes
    ) -> tuple[tuple[PlanStep, ...], bool, NoPlan | None]:
        """Return the steps, whether they are optimal, and the conflict that ruled out a better plan, if any."""
        moves, fastest = self._search_actions(goals), self.prefer == "fastest"
        solution = search.solve(goals, moves, fastest=fastest)
        if solution.supporters is None:
            reachable = search.earliest(moves)
            error = self._explain_unreachable(next(goal for goal in goals if goal not in reachable), reachable)
            met = self._actions(sorted({*goals, *(move.name for move in moves)}))
            # What leads to a step that is stopped was not looked at, and may take any key.
            spare = () if "cause" in error.details else self._unused_key_notes(met)
            raise NoPlan(" ".join([error.message, *spare]), hint=error.hint, **error.details)
        if stopped := self._conflict(set(solution.supporters.values()), keeping):
            moves += [other for move in moves for other in self._alternatives(move)]
            solution = search.solve(
                goals, moves, fastest=fastest, fits=lambda chosen: not self._conflict(chosen, keeping)
            )
            if solution.supporters is None and self.started:
                # In mid-run, part of the results is better than none: the gateway refuses what does not fit.
                solution = search.solve(
                    goals, moves, fastest=fastest, fits=lambda chosen: not self._conflict(chosen, keeping, limits=False)
                )
        if solution.supporters is None:
            assert stopped
            bound = "" if solution.optimal else " The search for another plan reached its size limit."
            raise NoPlan(stopped.message + bound, hint=stopped.hint, **stopped.details)
        choices = {move.name: move.choice for move in solution.supporters.values()}
        takes = {name: self._takes(name, solution.supporters) for name in [*goals, *sorted(choices)]}
        return self._assemble({**keeping, **takes}, choices), solution.optimal, stopped

    def _check_issuer(self, step: PlanStep) -> None:
        """Raise NoPlan if a step is meant for one of several issuers, and nothing in the plan says which."""
        action, capability = self._graph.named(step.name), self._vocabulary.capability(step.name)
        if not (action and capability and action.keeps_issuers_apart):
            return
        given = action.given(self.have, self._vocabulary)
        fed = (input.type for input in action.inputs if input.argument in step.takes)
        if action.issuer_key in given or any(issuers.is_issued(kind, self._vocabulary) for kind in fed):
            return
        providers = [
            entry for quote in self._all_quotes(step.name) if (entry := self.access.revision.entry(quote.provider))
        ]
        names = issuers.issuers_of(providers)
        if len(names) > 1 and issuers.needs_one_issuer(capability, given, providers, self._vocabulary):
            raise NoPlan(
                f"{step.name} is served by several issuers, and nothing says which is meant: {', '.join(names)}.",
                hint=f"Add `{action.issuer_key}` to `have`.",
                missing=[action.issuer_key],
                issuers=names,
            )

    def _conflict(
        self, moves: Collection[SearchAction], keeping: Collection[str], *, limits: bool = True
    ) -> NoPlan | None:
        """Return what keeps these actions out of one plan: an exclusion, or a quota or budget that they share."""
        names = sorted({*self.started, *keeping, *(move.name for move in moves)})
        quotes = [self._quote(move.name, move.choice) for move in moves if move.name not in self.started]
        try:
            ordering.check_exclusions(self._actions(names), self._graph, self.access.sees_entry)
            if limits:
                self.quoter.check_limits(sorted(quote.provider for quote in quotes if isinstance(quote, Quote)))
        except NoPlan as error:
            return error
        except RouterError as error:
            return NoPlan(f"The plan as a whole is over a limit. {error.message}", hint=error.hint, cause=error.code)
        return None

    def _assemble(self, takes: ordering.Takes, choices: Mapping[str, int]) -> tuple[PlanStep, ...]:
        takes = {name: step.takes for name, step in self.started.items()} | dict(takes)
        names = dict.fromkeys([*self.started, *(name for name in self.want if name in takes), *takes])
        actions = self._actions(names)
        ordering.check_exclusions(actions, self._graph, self.access.sees_entry)
        after = ordering.order(actions, takes, self.want, self._vocabulary)
        by_name = {action.name: action for action in actions}
        return tuple(
            self.started.get(name) or self._step(by_name[name], takes[name], after[name], choices.get(name, 0))
            for name in after
        )

    def _actions(self, names: Iterable[str]) -> list[Action]:
        return [action for name in names if (action := self._graph.named(name))]

    def _explain_unreachable(self, name: str, reachable: Collection[Fact], trail: tuple[str, ...] = ()) -> NoPlan:
        action = self._graph.named(name)
        assert action
        if name in self.failed:
            return NoPlan(f"{name} failed, and nothing else gives what it does.", hint="See that step's problem.")
        if isinstance(error := self._quote(name), RouterError):
            return NoPlan(f"{name} cannot be called. {error.message}", hint=error.hint, cause=error.code)
        missing = [input for input in self._missing_inputs(action) if (name, input.argument) not in reachable]
        argument = missing[0].argument
        producers = [
            edge.step
            for edge in self._edges(name, argument)
            if self._is_visible(edge.step) and edge.step not in (*trail, name)
        ]
        # The shortest way first: one whose own inputs can only be given.
        producers.sort(
            key=lambda step: any(
                input.edges for action in self._actions([step]) for input in self._missing_inputs(action)
            )
        )
        message = f"{name} needs `{argument}`"
        hint = f"Add {' and '.join(f'`{input.argument}`' for input in missing)} to `have`."
        if not producers or len(trail) >= 5:
            return NoPlan(
                f"{message}, and no step can give it.", hint=hint, missing=[input.argument for input in missing]
            )
        if not self._may_use(producer := self._graph.named(producers[0])):
            message += f", which only the write {producers[0]} gives. A write runs only if it is wanted."
            return NoPlan(message, hint=f"Add {producers[0]} to `want`, or `{argument}` to `have`.", missing=[argument])
        assert producer
        deeper = self._explain_unreachable(producer.name, reachable, (*trail, name))
        details = deeper.details | {"missing": [argument, *deeper.details.get("missing", ())]}
        return NoPlan(
            f"{message}, which {producers[0]} gives. {deeper.message}", hint=f"{hint} Or: {deeper.hint}", **details
        )

    def _resolve(self, name: str) -> Action:
        target = self.access.resolve(name)
        if isinstance(target, Entry) and target.today:
            # It has the id of today's operation, and would take that one's place in the shared graph.
            message = f"{name} is pinned to a version, and plans use the current ones."
            raise InvalidArguments(message, hint=f"Ask for {target.operation.id}, or use `call_api`.")
        return self._graph.action(target)

    def _search_actions(self, goals: Sequence[str]) -> list[SearchAction]:
        """Return the actions that lead to goals. A fact is a step's name (its result) or a (step, argument) pair."""
        gives: dict[str, set[Fact]] = {}

        def achievers(fact: Any) -> Iterator[SearchAction]:
            producers = [fact] if isinstance(fact, str) else [edge.step for edge in self._edges(*fact)]
            for name in producers:
                gives.setdefault(name, set()).add(fact)
                if move := self._search_action(name):
                    yield move

        found = search.relevant(goals, achievers)
        return [replace(move, gives=frozenset(gives[move.name])) for move in found]

    def _search_action(self, name: str) -> SearchAction | None:
        action = self._graph.named(name)
        if name in self.started and name not in self.failed:
            return SearchAction(name, frozenset(), frozenset(), 0, 0)
        if action is None or name in self.failed or not self._may_use(action):
            return None
        if isinstance(quote := self._quote(name), RouterError):
            return None
        needs = frozenset((name, input.argument) for input in self._missing_inputs(action))
        return SearchAction(name, needs, frozenset(), *_cost_and_time(quote))

    def _alternatives(self, move: SearchAction) -> Iterator[SearchAction]:
        """Yield the same step by its other providers. None may outrank the first, since it could be deprecated."""
        for choice, quote in enumerate([] if move.name in self.started else self._all_quotes(move.name)[1:], 1):
            cost, time = _cost_and_time(quote)
            cost, time = (cost, max(time, move.time)) if self.prefer == "fastest" else (max(cost, move.cost), time)
            yield SearchAction(move.name, move.needs, move.gives, cost, time, choice)

    def _may_use(self, action: Action | None) -> bool:
        return action is not None and (not action.writes or action.name in self.want)

    def _is_visible(self, name: str) -> bool:
        action = self._graph.named(name)
        return action is not None and any(map(self.access.sees_entry, action.providers))

    def _missing_inputs(self, action: Action) -> list[ActionInput]:
        given = action.given(self.have, self._vocabulary)
        missing = [input for input in action.inputs if input.required and input.argument not in given]
        if not (capability := self._vocabulary.capability(action.name)):
            return missing
        # The gateway fills these in, so that their values stay out of a plan that a model reads.
        filled = inputs_from(self.access.caller, capability, self._vocabulary)
        return [input for input in missing if input.argument not in filled or self._leads_to(input, set())]

    def _leads_to(self, input: ActionInput, seen: set[str]) -> bool:
        """Say whether `have` or a wanted write leads to an input. Whoever names a customer means that one."""
        for producer in self._actions(edge.step for edge in input.edges):
            if producer.name in seen or not self._may_use(producer):
                continue
            seen.add(producer.name)
            given = producer.given(self.have, self._vocabulary)
            required = [own for own in producer.inputs if own.required]
            if producer.writes or any(own.argument in given or self._leads_to(own, seen) for own in required):
                return True
        return False

    def _edges(self, name: str, argument: str) -> Sequence[Edge]:
        """Return the edges that may feed an argument. The order of `want` decides between inferred ones.

        "Create a payee, then pay it" means the new payee, and "delete a payee, then create one" does not.
        """
        action = self._graph.named(name)
        edges = next(input for input in (action.inputs if action else ()) if input.argument == argument).edges
        if any(edge.evidence != "inferred" for edge in edges):
            return edges
        writes = {action.name for action in self._actions(edge.step for edge in edges) if action.writes}
        earlier = self.want[: self.want.index(name)] if name in self.want else self.want
        created = [edge for edge in edges if edge.step in writes and edge.step in earlier]
        return created or [edge for edge in edges if edge.step not in writes] or edges

    def _quote(self, name: str, choice: int = 0) -> Quote | RouterError:
        if name not in self._quotes:
            self._remaining_quotes[name] = self.quoter.quotes(name, self.prefer, self._given_issuer(name))
            try:
                self._quotes[name] = [next(self._remaining_quotes[name])]
            except RouterError as error:
                self._quotes[name] = error
        found = self._quotes[name]
        return found if isinstance(found, RouterError) else found[choice]

    def _given_issuer(self, name: str) -> str | None:
        action = self._graph.named(name)
        issuer = action.given(self.have, self._vocabulary).get(action.issuer_key) if action else None
        return issuer if isinstance(issuer, str) else None

    def _all_quotes(self, name: str) -> list[Quote]:
        """Return every quote for a step that has at least one. Most plans need only the first, so the rest are lazy."""
        found = self._quotes[name]
        assert isinstance(found, list)
        found += self._remaining_quotes[name]
        return found

    def _takes(self, name: str, supporters: Mapping[Fact, SearchAction]) -> Mapping[str, Edge]:
        if name in self.started or (action := self._graph.named(name)) is None:
            return self.started[name].takes
        return {
            input.argument: next(edge for edge in input.edges if edge.step == supporters[name, input.argument].name)
            for input in self._missing_inputs(action)
        }

    def _step(self, action: Action, takes: Mapping[str, Edge], after: tuple[str, ...], choice: int) -> PlanStep:
        quote = self._quote(action.name, choice)
        known = (
            quote
            if isinstance(quote, Quote)
            else Quote(provider=action.name, cost=None, comparable_cost=None, latency_ms=None)
        )
        return PlanStep(
            name=action.name,
            effect="write" if action.writes else "read",
            provider=known.provider,
            takes=dict(takes),
            after=after,
            cost=str(known.cost) if known.cost else None,
            latency_ms=known.latency_ms,
        )

    def _notes(self, steps: Sequence[PlanStep], optimal: bool, stopped: NoPlan | None) -> Iterator[str]:
        if stopped:
            yield f"This is the next best plan, since the {self.prefer} one cannot be run. {stopped.message}"
        if not optimal:
            yield "The search reached its size limit, so a better plan may exist."
        actions = self._actions(step.name for step in steps)
        listed = {action.name for action in actions if action.lists(action.given(self.have, self._vocabulary))}
        listed |= {step.name for step in steps if any(edge.many and not edge.one for edge in step.takes.values())}
        if fanned_out := [step.name for step in steps if step.name in listed]:
            yield f"{', '.join(fanned_out)}: one call for each value of a list, and the estimate counts one."
        if unknown := [step.name for step in steps if step.cost is None or step.latency_ms is None]:
            yield f"{', '.join(unknown)}: the cost or the latency is not declared, and the estimate leaves it out."
        yield from policy_notes.notes_on_reads(steps, self.access)
        yield from ordering.process_notes(actions, self._vocabulary)
        yield from self._unused_key_notes(actions)

    def _unused_key_notes(self, actions: Sequence[Action]) -> Iterator[str]:
        """Yield a note for each key of `have` that no step takes: a misspelt filter would otherwise go unnoticed."""
        arguments = [input.argument for action in actions for input in action.inputs]
        for key in self.have:
            if not any(action.given({key: True}, self._vocabulary) for action in actions):
                yield f"No step takes `{key}`.{did_you_mean(key, arguments)}"


def _cost_and_time(quote: Quote) -> tuple[int, int]:
    """Return a quote's weights for the search. Each step adds 1, so that of equally cheap plans the shorter wins."""
    cost = (_UNKNOWN_COST if quote.comparable_cost is None else quote.comparable_cost) * 1000 + 1
    return cost, _UNKNOWN_MS if quote.latency_ms is None else quote.latency_ms


def _check_request(want: Any, have: Any, prefer: Any) -> None:
    hint = 'Write want=["PriceTick"], have={"ticker": "AAPL"}.'
    if not isinstance(want, list | tuple) or not 0 < len(want) <= _MAX_WANTED:
        raise InvalidArguments(f"`want` must be a list of 1 to {_MAX_WANTED} capabilities or operations.", hint=hint)
    if not all(isinstance(name, str) for name in want):
        raise InvalidArguments("Each item of `want` must be a name, as text.", hint=hint)
    if (
        not isinstance(have, Mapping)
        or not all(isinstance(key, str) for key in have)
        or exactjson.storable(have) is None
    ):
        raise InvalidArguments("`have` must map names to JSON values.", hint=hint)
    if prefer not in ("cheapest", "fastest"):
        raise InvalidArguments("`prefer` must be `cheapest` or `fastest`.", hint="Leave it out for the cheapest.")
