"""`audit probe` on harnesses whose truth is known.

FIRSTHAND_TEST_HARNESSES says how many to make at random, and FIRSTHAND_TEST_SEED replays one.
"""

import os
import random

import pytest

from audit.made_harness import STORES, TRANSPORTS, deployment, make_fields

SEEDS = ([int(os.environ["FIRSTHAND_TEST_SEED"])] if "FIRSTHAND_TEST_SEED" in os.environ
         else range(1, 1 + int(os.getenv("FIRSTHAND_TEST_HARNESSES", 2))))


def names(items):
    return {item["name"] for item in items}


def test_a_probe_tells_stored_and_influencing_fields_from_derived_ones(audit, state, redis_url):
    fields = make_fields(0, 45)
    assert {f.transport for f in fields} == set(TRANSPORTS)
    assert {f.store for f in fields} == set(STORES)
    with deployment(audit, fields, state, redis_url) as command:
        report = audit.probe("--state", "state", "--state", redis_url, "--", *command)
    notes = {item["name"]: item["note"] for item in report["fields"]}
    assert set(notes) == {f.name for f in fields if f.kind != "derived"}
    for field in fields:
        # A pickle spells a number in its own way, so no bytes of it are copied.
        if field.kind != "derived" and field.store != "pickle":
            assert notes[field.name].startswith(
                "copied" if field.kind == "stored" else "only influenced"), field
    assert names(report["unchanged"]) == {f.name for f in fields if f.kind == "derived"}
    assert report["summary"]["gaps"] == 0
    assert {"runs.id", "runs.at", "run:*.id"} <= {item["place"] for item in report["not_judged"]}
    print(report["summary"]["runs"], "runs for", len(fields), "fields")
    assert report["summary"]["runs"] <= 2 * len(fields)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_true_ledger_passes_and_no_false_one_does(audit, state, redis_url, seed):
    rng = random.Random(seed)
    fields = make_fields(seed, rng.randrange(30, 40))
    truth = {f.name: "derived" if f.kind == "derived" else "none" for f in fields}
    guests = sorted(name for name in truth if truth[name] == "none")
    # One ledger tells every lie there is, and another a single one.
    left_out = set(rng.sample(guests, 3))
    all_lies = {name: "derived" for name in truth if name not in left_out}
    lie = rng.choice([f.name for f in fields if f.kind == "influences"])

    with deployment(audit, fields, state, redis_url) as command:
        def problems(guards, status):
            report = audit.probe("--state", "state", "--state", redis_url, "--ledger",
                                 audit.ledger(guards), "--", *command, status=status)
            print(report["summary"]["runs"], "runs for", len(fields), "fields")
            return {item["name"]: item["problem"] for item in report["problems"]}

        assert problems(truth, 0) == {}
        assert problems(all_lies, 1) == {
            name: "unlisted" if name in left_out else "not-derived" for name in guests}
        assert problems({**truth, lie: "derived"}, 1) == {lie: "not-derived"}
