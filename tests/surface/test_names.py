"""Released Python signatures and command-line flags stay. Run this file to record new ones."""

import dataclasses
import inspect
import os
import re
import subprocess
from pathlib import Path

import gridwave as gw

RECORD = Path(__file__).with_name("names.txt")


def public(owner):
    names = {*vars(owner), *getattr(owner, "__dataclass_fields__", ())}
    return [name for name in names if name[0] != "_" or name in ("__call__", "__add__")]


def signature_facts(name, function):
    """What a caller may rely on. The first fact changes if a new parameter has no default."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    yield name, "needs:" + ",".join(p.name for p in parameters if p.default is p.empty)
    for place, p in enumerate(parameters):
        position = "" if p.kind is p.KEYWORD_ONLY else f"{place}:"
        default = "" if p.default is p.empty else f"={p.default!r}".replace(" ", "")
        yield name, position + p.name + default


def python_facts(name, thing):
    if inspect.isclass(thing):
        if not dataclasses.is_dataclass(thing):
            yield from signature_facts(name, thing)
        for member in public(thing):
            yield name, "." + member
            yield from python_facts(f"{name}.{member}", getattr(thing, member, None))
    elif inspect.ismodule(thing):
        for member in thing.__all__:
            yield from python_facts(f"{name}.{member}", getattr(thing, member))
    elif inspect.isfunction(thing):
        yield from signature_facts(name, thing)


def command_facts():
    def output(*words):
        return subprocess.check_output([os.environ["GRIDWAVE_TOOL"], *words], text=True)

    for command in re.findall(r"^  (\w+)", output("--help"), re.MULTILINE):
        text = output(command, "--help")
        yield command, f"operands:{len(text.partition('[FLAGS]')[0].split()) - 3}"
        for flag, value in re.findall(r"^  (--[\w-]+) (\S?)", text, re.MULTILINE):
            yield command, flag + ("=" if value else "")


def current():
    return {*python_facts("gw", gw), *command_facts()}


def recorded():
    lines = map(str.split, RECORD.read_text().splitlines())
    return {(name, fact) for name, *facts in lines for fact in facts}


def test_nothing_released_is_gone_or_changed():
    assert recorded() - current() == set()


def test_everything_is_recorded():
    assert current() - recorded() == set(), __doc__


if __name__ == "__main__":
    lines = {}
    for name, fact in sorted(recorded() | current()):
        lines.setdefault(name, [name]).append(fact)
    RECORD.write_text("".join(" ".join(line) + "\n" for line in lines.values()))
