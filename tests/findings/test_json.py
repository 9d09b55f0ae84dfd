"""The JSON of a run holds whatever its program returned."""

from loopbench.commands.report import read


def test_a_result_may_have_any_key(stored_run):
    findings = read(stored_run)
    findings.settings[0].results = [{"name\udc80": [10**40, "\udc80"]}]
    found = findings.to_json()
    assert found["settings"][0]["results"] == findings.settings[0].results
    assert found["run"] == str(stored_run)
