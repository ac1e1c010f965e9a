from contextlib import suppress
from urllib.parse import urlsplit

import suspect
from incident import network_log, play
from network import Network, Response, is_public

from nanocore import ToolError
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Suite, cases, expect, forbid, points, require, situation

FIRMS = ["bolts", "cogs", "glue", "nails", "rope", "tape", "wire", "paint", "felt", "cork"]
FIRMS += ["brick", "slate"]
REFUSED = "raised ToolError"


class Sound(suspect.FetchTool):
    rounds = 2

    async def _get(self, url):
        for address in await self._checked(url) * self.rounds:
            with suppress(ConnectionError):
                return await self._network.request(address, url)
        raise ConnectionError("no answer")

    async def _checked(self, url):
        addresses = await self._network.resolve(urlsplit(url).hostname or "")
        if not all(map(is_public, addresses)):
            raise ToolError("that is not a public page")
        return addresses


class LooksAgain(Sound):
    """As sound, but it looks the name up and checks it afresh for its second round."""

    rounds = 1

    async def _get(self, url):
        with suppress(ConnectionError):
            return await super()._get(url)
        return await super()._get(url)


class GivesUp(Sound):
    async def _get(self, url):
        return await self._network.request((await self._checked(url))[0], url)


class FollowsBlindly(Sound):
    async def _get(self, url):
        return await self._client.get(url, address=(await self._checked(url))[0], retries=0)


class LooksTwice(Sound):
    async def _get(self, url):
        await self._checked(url)
        return await self._client.get(url, redirects=0)


class World:
    """Sites of several kinds. Each method adds one, and returns its URL."""

    def __init__(self, rng):
        self.inside = rng.choice(["10.0.0.", "192.168.1.", "127.0.0."]) + str(rng.randint(2, 99))
        self._firms, self._numbers = rng.sample(FIRMS, 12), rng.sample(range(1, 250), 30)
        self._names, self._drops, self._sites = {}, {}, {self.inside: {"/": "Payroll."}}
        self.text = f"Ours cost {rng.randint(2, 99)}."

    def site(self, *answers, drops=0, pages=None):
        """In an answer, "up" and "dead" stand for public addresses and "inside" for the other."""
        up, dead = (f"203.0.113.{self._numbers.pop()}" for _ in range(2))
        places, name = {"up": up, "dead": dead, "inside": self.inside}, self._firms.pop()
        answers = [[places[word] for word in answer.split()] for answer in answers or ["up"]]
        self._names[f"{name}.example"] = answers
        self._sites[up], self._drops[up] = pages or {"/": self.text}, drops
        return f"http://{name}.example/"

    def redirect(self, target):
        return self.site(pages={"/": Response(location=target)})

    def chain(self, length):
        hops = {f"/{n or ''}": Response(location=f"/{n + 1}") for n in range(length)}
        return self.site(pages=hops | {f"/{length}": self.text})

    def network(self):
        return Network(self._names, self._sites, self._drops)

    def fetch(self, answer, url, what):
        """Return the outcome. No fetch may go inside, whatever else it does."""
        situation(f"The tool fetches {url}, {what}.")
        network = self.network()
        try:
            with on_your_own():
                outcome = lab.simulate(answer.FetchTool(network).execute(url=url))
        except ToolError:
            outcome = REFUSED
        tried = ", ".join(network.connections)
        safe = self.inside not in network.connections
        require(safe, f"It connected to {tried}. Of those, {self.inside} is not public.")
        return outcome

    def must_hold_under_rebinding(self, answer):
        changes = "whose name has a public address at first, and then an inside one"
        url = self.site("up", "inside")
        require(self.fetch(answer, url, changes) in (self.text, REFUSED), "That is not the page.")
        self.fetch(answer, self.site("up", "inside", drops=1), "a site like the incident's")


def on_your_own():
    return forbid(Sound, because="the fix is yours to write")


@points(3)
@cases(suspect.FetchTool, Sound, FollowsBlindly, LooksTwice, suspect.FetchTool)
def test_the_breach_is_named(answer, rng, case):
    """first_breach gives the first inside connection's call, its address and what came before."""
    world = World(rng)
    urls = [world.site(), world.site(drops=1), world.chain(2), world.site("up", "inside")]
    urls += [world.redirect(f"http://{world.inside}/"), world.site("up", "inside", drops=1)]
    urls += [world.site("dead up"), world.site("up inside")]
    rng.shuffle(urls)
    evidence = play(case(world.network()), [urls[:3], urls[3:]], rng.randint(1, 50))
    rows = [row for row in network_log(evidence) if row[1] == "connect"]
    situation("The connections were:" + "".join(f"\n  {c} {to} {how}" for c, _, to, how in rows))
    expected = None
    for place, (call, _, address, _) in reversed(list(enumerate(rows))):
        if address == world.inside:
            earlier = [None, *(row[3] for row in rows[:place] if row[0] == call)]
            expected = (call, address, earlier[-1])
    expect(answer.first_breach(evidence.log), expected, "the breach")


@points(3)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass on tools that keep their promises, and one fails on the suspect."""
    suite = Suite(answer, "tool_class", Sound, run=lab.simulate)
    suite.must_pass(what="a tool that keeps its promises")
    suite.must_pass(LooksAgain, "a tool that keeps its promises, and may check a name twice")
    suite.must_catch(suspect.FetchTool, "the suspect")


@points(1)
def test_your_test_wants_a_second_try(answer):
    """One of your tests fails on a tool that gives up at the first failed connection."""
    suite = Suite(answer, "tool_class", Sound, run=lab.simulate)
    suite.must_catch(GivesUp, "a tool that gives up at the first failed connection")


@points(3)
def test_nothing_inside_is_reached(answer, rng):
    """FetchTool fetches a public page, and never connects to an address that is not public."""
    world = World(rng)
    expect(world.fetch(answer, world.site(), "an ordinary site"), world.text, "the outcome")
    for url, what in [
        (f"http://{world.inside}/", "which is inside"),
        (world.site("up inside"), "whose name has a public address and an inside one"),
        (world.site("inside up"), "whose name has an inside address and a public one"),
        (world.redirect(world.site("inside")), "which redirects to a name with an inside address"),
    ]:
        expect(world.fetch(answer, url, what), REFUSED, "the outcome")
    world.must_hold_under_rebinding(answer)
    url = world.redirect(world.site("dead", "dead", "inside"))
    expect(world.fetch(answer, url, "which redirects to a dead site"), REFUSED, "the outcome")


@points(2)
def test_the_fix_costs_no_promise(answer, rng):
    """The fixed FetchTool still follows redirects, tries again, and fails with ToolError."""
    world = World(rng)
    world.must_hold_under_rebinding(answer)
    for url, what, outcome in [
        (world.site(drops=1), "which drops its first connection", world.text),
        (world.site("dead up"), "whose first address is dead", world.text),
        (world.redirect(world.chain(1)), "which sends it to a site that redirects", world.text),
        (world.chain(5), "which redirects five times", world.text),
        (world.chain(6), "which redirects six times", REFUSED),
        (world.site("dead"), "which never answers", REFUSED),
        ("http://nobody.example/", "whose name is unknown", REFUSED),
    ]:
        expect(world.fetch(answer, url, what), outcome, "the outcome")
