import re
from itertools import product

import incident
import suspect

from nanocore.session.manager import file_stem as nanocores
from nanocore.workbook.course.attempt import current
from nanocore.workbook.course.kit import Suite, cases, expect, forbid, points, require, situation
from nanocore.workbook.lab import Crash, Send

WORDS = ["sales", "north", "night", "ops", "bar", "spa", "audit", "east", "crew", "post"]
NUMBERED = re.compile(r"[a-z]{1,20}:[0-9]{1,20}")


def right(key):
    return suspect.file_stem(key) if NUMBERED.fullmatch(key) else nanocores(key)


def right_in_another_way(key):
    return right(key) if NUMBERED.fullmatch(key) else right(key)[::-1].upper()


def trusts_letter_case(key):
    name = right(key.lower())
    if key == key.lower():
        return name
    pattern = int(nanocores(key)[-20:], 16)  # Which letters of the name become capitals.
    varied = "".join(c.upper() if pattern >> n & 1 else c for n, c in enumerate(name))
    return name.upper() if varied == name else varied


def gives_up_on_long_keys(key):
    return right(key if len(key) <= 200 else "long")


def unaided():
    return forbid("nanocore.session", because="the fix is yours to write")


def names_of(module, keys):
    with unaided():
        names = [module.file_stem(key) for key in keys]
    for key, name in zip(keys, names, strict=True):
        require(type(name) is str, f"For {key!r}, file_stem must return a string.")
        usable = re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name)
        require(usable, f"The key {key!r} gets the name {name!r}, which breaks rule 1.")
    return names


def require_apart(keys, names):
    first = {}
    for key, name in zip(keys, names, strict=True):
        other = first.setdefault(name.lower(), key)
        require(other == key, f"{other!r} and {key!r} break rule 4, with the name {name!r}.")


def any_day(rng):
    one, two, three = rng.sample(WORDS, 3)
    pair = rng.choice(
        [
            [f"mail:{one}.{two}", f"mail:{one}_{two}"],
            [f"web:{one}/{two}", f"web:{one}:{two}"],
            [f"slack:{one.title()}", f"slack:{one}"],
        ]
    )
    keys = [*pair, f"telegram:{rng.randint(1, 9999)}", f"web:{three}"]
    rng.shuffle(keys)
    keys.append(rng.choice(pair))
    texts = ["Hello.", f"Book room {rng.randint(1, 99)}."]
    steps = [Send(rng.choice(texts), key) for key in keys]
    situation("The turns are:" + "".join(f"\n  {step.session}: {step.text}" for step in steps))
    steps.insert(rng.randint(1, 4), Crash())
    return steps


def first_leak(evidence):
    for turn in evidence.turns:
        for earlier in evidence.turns[: turn.number - 1]:
            sent = [message.content for message in turn.requests[0].messages]
            if earlier.ctx.session_key != turn.ctx.session_key and earlier.replies[0] in sent:
                return {"turn": turn.number, "owner": earlier.ctx.session_key}
    return None


@points(3)
@cases(suspect.file_stem, right, suspect.file_stem, suspect.file_stem)
def test_the_evidence_is_named(answer, rng, case):
    """find_evidence gives the first turn that was sent another chat's message, or None."""
    evidence = incident.day(any_day(rng), case)
    expected = first_leak(evidence)
    expect(answer.find_evidence(evidence), expected, "what find_evidence returned")


@points(2)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass on any function that keeps the contract, and one fails on the suspect."""
    suite = Suite(answer, "stem", right)
    suite.must_pass(what="a function that keeps the contract")
    suite.must_pass(right_in_another_way, "a function that keeps the contract with other names")
    suite.must_catch(suspect.file_stem, "the suspect")


@points(2)
def test_your_tests_catch_hasty_fixes(answer):
    """Your tests also catch two fixes that still break rule 4."""
    suite = Suite(answer, "stem", right)
    suite.must_catch(trusts_letter_case, "a fix that breaks rule 4 only on Windows and macOS")
    suite.must_catch(
        gives_up_on_long_keys, "a fix that breaks rule 4 for keys of over 200 characters"
    )


@points(3)
def test_the_fix_keeps_the_contract(answer, rng):
    """file_stem keeps rules 1, 3 and 4 for every kind of key."""
    situation("file_stem is given many keys: short and long, plain and odd.")
    word, number = rng.choice(WORDS), rng.randint(1, 10**9)
    numbered = [f"{word}:{number}", "a:0", f"{word}:007", "z" * 20 + ":" + "9" * 20]
    for key, name in zip(numbered, names_of(answer, numbered), strict=True):
        expect(name, suspect.file_stem(key), f"the name for {key!r} (rule 3)")
    keys = [*numbered, f"{word}_{number}", f"{word.upper()}:{number}", f"{word}:{number}\n"]
    keys += ["../up", "web:北京", "web:東京", "web:é", "web:è", "a:\u0661", "a:\u0662"]
    keys += ["web:e\u0301", "web:ß", "web:ss", "web:ss ", " web:ss"]
    keys += [f"{word}:".ljust(299, filler) + end for filler in "1x語" for end in "12"]
    keys += [middle.center(299, "x") for middle in "12"]
    keys += ["".join(each) for n in (1, 2, 3, 4) for each in product("aA1:_-.", repeat=n)]
    # A name is text too, so it may turn up as somebody's key.
    keys += names_of(answer, [f"web:{word}.{number}"])
    require_apart(keys, names_of(answer, keys))


@points(2)
def test_chats_are_private_and_last(answer, rng):
    """In the runtime each chat has just its own history, and finds it again in a new process."""
    steps = any_day(rng)
    keys = sorted({step.session for step in steps if isinstance(step, Send)})
    names = names_of(answer, keys)
    for turn in (turns := incident.day(steps, answer.file_stem).turns):
        if turn.raised:
            raise turn.raised
        own = [t for t in turns[: turn.number - 1] if t.ctx.session_key == turn.ctx.session_key]
        said = [text for t in own for text in (t.ctx.msg.content, t.replies[0])]
        expect([m.content for m in turn.ctx.history], said, f"the history of turn {turn.number}")
    situation(f"A new process starts, and meets these keys last to first: {keys}.")
    restarted = current().answer.load()
    vars(restarted).setdefault(
        "hash", lambda value: hash((value, "salted anew"))
    )  # As Python does.
    expect(names_of(restarted, keys[::-1])[::-1], names, "the names (rule 2)")
