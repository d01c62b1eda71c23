"""Reports and switches that a pipeline relies on."""

import json

from sim.facts import facts
from sim.judge import CLEAN, ERROR, FAULTS, eksfix, plan
from sim.world import CNI, NAT_IPS, OFFICE


def two_faults(w):
    """The ids of the two rules that fire."""
    w.cluster(publicAccessCidrs=[OFFICE])
    group = w.group(managed=False, count=0)
    w.detach(group.role, CNI)
    return [json.loads(error)["rule"] for error in plan(w, FAULTS)[0]]


def test_sarif_and_markdown(w):
    """Every format tells of the same findings, with the same exit code."""
    rules = two_faults(w)
    report = json.loads(eksfix(w, "plan", *w.arguments, "--format", "sarif", exits=(FAULTS,)).stdout)
    run = report["runs"][0]
    errors = [result for result in run["results"] if result.get("level") == "error"]
    assert report["version"] == "2.1.0" and sorted(result["ruleId"] for result in errors) == sorted(rules), (
        f"wanted {rules}: {errors}"
    )
    assert set(rules) <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}, "the rules are not described"
    text = eksfix(w, "plan", *w.arguments, "--format", "markdown", exits=(FAULTS,)).stdout
    assert all(part in text for part in ("```diff", CNI, NAT_IPS[0])) and "\x1b" not in text, f"no fenced diffs in:\n{text}"


def test_ignored_rules(w):
    """An ignored finding neither fails the run nor is fixed. A mistyped rule is an error, so that it cannot hide."""
    first, second = two_faults(w)
    broken = facts(w)
    both = ["--ignore", first, "--ignore", second]
    eksfix(w, "plan", *w.arguments, "--ignore", first, exits=(FAULTS,))
    eksfix(w, "plan", *w.arguments, *both, exits=(CLEAN,))
    eksfix(w, "apply", *w.arguments, *both, "--yes", exits=(CLEAN,))
    assert facts(w) == broken, "fixed an ignored finding"
    eksfix(w, "plan", *w.arguments, "--ignore", f"{first}x", exits=(ERROR,))


def test_apply_turned_off(w):
    two_faults(w)
    broken = facts(w)
    (w.folder / "eksfix.toml").write_text("apply = false\n")
    said = eksfix(w, "apply", *w.arguments, "--yes", exits=(ERROR,)).stderr
    assert "eksfix.toml" in said and facts(w) == broken, f"the setting was not obeyed, or not named: {said}"
