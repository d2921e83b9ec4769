"""Agents with draws that differ between two runs, of which a known few change the decisions."""

import random
from dataclasses import dataclass, field

import arcops
from tests.debug.support import chat, prompt_of

DRAWS = 200
SHAPES = ("together", "apart", "model")
_SOURCES = ("clock", "rng", "id", "order", "reply")


@dataclass
class Planted:
    """The causes act `together` on one decision, `apart` on one each, or through the prompt of a `model`.

    Other draws reach calls too, alone and in twos, as ids and times do in a log.
    """

    seed: int
    count: int
    shape: str
    first: list = field(default_factory=list)

    def __post_init__(self):
        rng = random.Random(self.seed)
        self.sites = [f"{rng.choice(_SOURCES)}.{rng.randrange(4)}" for _ in range(DRAWS)]
        chosen = rng.sample(range(DRAWS), self.count + 9)
        self.causes, others = sorted(chosen[: self.count]), chosen[self.count :]
        self.logged = [others[:1], others[1:2], others[2:3], others[3:5], others[5:7], others[7:9]]

    @property
    def expected(self):
        return sorted((self.sites[at], self.sites[:at].count(self.sites[at])) for at in self.causes)

    def record_both(self, folder):
        tapes = folder / "a.tape", folder / "b.tape"
        for tape in tapes:
            arcops.record(self, tape=tape, overwrite=True)
        return tapes

    def __call__(self, door):
        values = [self._draw(door, site, at) for at, site in enumerate(self.sites)]
        for positions in self.logged:
            door.call("log", lambda *_: None, *(values[at] for at in positions))
        self.first = self.first or values
        moved = [values[at] != self.first[at] for at in self.causes]
        if self.shape == "apart":
            return [door.decide(f"step.{number}", each) for number, each in enumerate(moved)]
        if self.shape == "together":
            return door.decide("step", all(moved))
        prompt = " ".join("moved" if each else "stayed" for each in moved)
        return door.decide("step", door.model("ask", _model, chat(prompt)))

    def _draw(self, door, site, at):
        again = bool(self.first)
        match site.partition(".")[0]:
            case "clock":
                return door.now(site)
            case "rng":
                return door.rng(site).random()
            case "id":
                return door.request_id(site)
            case "order":
                return door.order(site, [f"x{at}", f"y{at}"][:: -1 if again else 1])
        return door.call(site, lambda: f"later{at}" if again else f"earlier{at}")


def _model(request):
    return "no" if "stayed" in prompt_of(request) else "yes"


class Desk:
    """Three draws meet in one prompt, so the tapes cannot tell them apart. Only `y` moves the model."""

    def __init__(self, world, on_error=None):
        self.world, self.on_error = world, on_error
        self.answer = lambda moved: moved
        world.record(self)

    def __call__(self, door):
        prompt = " ".join(self.world.read(door, site, f"{site}0", f"{site}1") for site in "xyz")
        try:
            plan = door.model("ask", self.complete, chat(prompt))
        except ConnectionError:
            if self.on_error is None:
                raise
            plan = self.on_error
        door.effect("send", self.world.note, "sent", door.decide("plan", plan))

    def complete(self, request):
        self.world.note("asked")
        return "wait" if self.answer("y1" in prompt_of(request)) else "ship"
