"""The three templates: each one's counter, and each function of its SDK."""

import hashlib
import itertools
from pathlib import Path

import pytest

from guests import I128_MAX, LANGUAGES, build_template, events, example, party, play, probe, run_steps
from lab import QUORATE, ROOT, run, succeeds

NOBODY = "00" * 32
each_language = pytest.mark.parametrize("language", LANGUAGES)


def amount(number):
    return number.to_bytes(16, "little", signed=True).hex()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@each_language
def test_the_counter_counts(language):
    outcomes = play(
        example(f"counter-{language}"),
        f"""
        get => 0
        add 5 => 5
        add -7 => -2
        add {"0" * 1000}2 => 0
        add -0 => 0
        add {2**63 - 1} => {2**63 - 1}
        add 1 => refused overflow
        add {-(2**63)} => -1
        add {-(2**63)} => refused overflow
        add {1 - 2**63} => {-(2**63)}
        get => {-(2**63)}
        spin => refused out_of_fuel
        """,
    )
    # AssemblyScript inlines `spin`.
    assert ("index/call" if language == "assemblyscript" else "spin") in outcomes[-1]["place"]


@each_language
def test_the_counter_refuses_what_it_cannot_read(language):
    numbers = ["", "-", "--1", "+1", " 1", "1 ", "1.5", "0x10", "1e3", "/", ":", "\u0661"]
    numbers += [2**63, -(2**63) - 1, 2**64 + 1, 10**40]
    others = ["", "add", "get ", "gets", "ADD 1", "x" * 100_000]
    _, *outcomes, total = run_steps(example(f"counter-{language}"), *(f"add {n}" for n in numbers), *others, "get")
    assert [outcome["code"] for outcome in outcomes] == ["invalid"] * len(numbers) + ["unknown_operation"] * len(others)
    assert total["result"] == "0"


def test_the_rust_counter_is_cheap():
    """The benchmark runs it. A second page of memory, or `core::fmt`, would not fit."""
    assert play(example("counter-rust"), "add 1000000\nadd 1 => 1000001")[-1]["fuel"] < 3500


@each_language
def test_a_template_builds_to_the_same_digest_in_any_folder(language, tmp_path):
    module = build_template(tmp_path / "another folder", language)
    built = module.read_bytes()
    assert built == example(f"counter-{language}").read_bytes()
    assert [path for path in (tmp_path, ROOT, Path.home()) if f"{path}/".encode() in built] == []
    assert sha256(built) in succeeds(run(QUORATE, "module", "check", module))


@each_language
def test_input_output_and_refusals(language):
    long = "é" * 2000
    *_, logged, refused, trapped = play(
        probe(language),
        f"""
        echo a {long} => a{long}
        sha256 {long} => {sha256(long.encode())}
        allocate 200001 => {sha256(bytes([1]) * 200_001)}{sha256(bytes([2]) * 200_001)}
        allocate 40000000 => refused out_of_memory
        refuse no_way why => refused no_way
        get refused => none
        log café
        refuse no_way café => refused no_way
        anything else => refused trapped
        """,
    )
    assert logged["logs"] == ["café"]
    assert "café" in refused["reason"]
    (line,) = trapped["logs"]
    assert "no such probe" in line
    assert language == "c" or f"{LANGUAGES[language]}:" in line


@each_language
def test_state(language):
    keys = ["k/a", "k/a" + "b" * 1000, "k/c"]
    play(
        probe(language),
        f"""
        get k/a => none
        put j outside
        put l outside
        put {keys[2]} {"v" * 256}
        put {keys[1]} {"w" * 257}
        put {keys[0]} short
        get {keys[0]} => short
        get {keys[1]} => {"w" * 257}
        get {keys[2]} => {"v" * 256}
        keys k/ => {";".join(keys)};
        delete {keys[1]}
        get {keys[1]} => none
        keys k/ => k/a;k/c;
        keys l => l;
        """,
    )


@each_language
def test_parties_and_events(language):
    """Any key may read the blocks of `module run`."""
    buyer = party("buyer")
    *_, first, second = play(
        probe(language),
        f"""
        get deployed => hello {NOBODY} 1 1
        :as buyer
        caller => {buyer} 0 1
        party {buyer} => {buyer}
        emit one
        emit two
        """,
        argument="hello",
    )
    assert events([first, second]) == [("buyer", "one"), ("buyer", "two")]
    assert int(second["result"]) == int(first["result"]) + 1


@each_language
def test_clocks_and_timers(language):
    before, *_, after = play(
        probe(language),
        f"""
        clock
        timer soon 60000
        timer never 60000
        timer later 7200000
        cancel never
        :wait 1h
        keys fired/ => fired/soon;
        get fired/soon => {NOBODY} 0 1
        clock
        """,
    )
    height, time, date = (
        int(b) - int(a) for a, b in zip(before["result"].split(), after["result"].split(), strict=True)
    )
    assert 0 < height < 100
    assert 3_600_000 <= time == date < 3_700_000


@each_language
def test_money(language):
    module, buyer, much = play(probe(language), "self")[0]["result"], party("buyer"), 2**100
    outcomes = play(
        probe(language),
        f"""
        open vault EUR
        open vault EUR
        :as buyer
        :open cash EUR {much}
        owner vault => {module}
        owner cash => {buyer}
        :hold h cash vault {much}
        collect h => 2 {amount(much)} {buyer} {module} EUR cash vault
        pay vault cash 7
        balance vault => {amount(much - 7)}
        :balance cash => 7
        :as admin
        :rule EUR
        :as buyer
        :pay cash vault 2
        get approved => 0 {amount(2)} {buyer} {module} EUR cash vault
        :hold i cash vault 3
        get approved => 1 {amount(3)} {buyer} {module} EUR cash vault
        collect h => refused hold_closed
        collect j => refused unknown_transfer
        open cash EUR => refused account_exists
        balance nowhere => refused unknown_account
        pay cash vault 1 => refused not_owner
        pay vault cash -1 => refused negative_amount
        owner nowhere => refused unknown_account
        """,
    )
    assert "nowhere" in outcomes[-1]["reason"]
    assert run_steps(probe(language), ":open cash EUR 5", "balance cash")[-1]["code"]


def test_assemblyscript_amounts_agree_with_python():
    def fits(number, bits=128):
        return number if -(2 ** (bits - 1)) <= number < 2 ** (bits - 1) else "refused overflow"

    edges = [0, 1, 2**63 - 1, 2**63, 2**64 - 1, 2**64, 10**20, 3**79, I128_MAX]
    edges += [-edge - 1 for edge in edges]
    script = [f"narrow {amount(a)} => {fits(a, 64)}" for a in edges]
    for a, b in itertools.product(edges, edges):
        answers = {"plus": fits(a + b), "minus": fits(a - b), "compare": (a > b) - (a < b)}
        script += [f"{verb} {amount(a)} {amount(b)} => {answer}" for verb, answer in answers.items()]
    play(probe("assemblyscript"), "\n".join(script))
