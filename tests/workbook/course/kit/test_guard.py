import pytest

from tests.workbook.course.toy import failure, grade

CHECKS = """
    import json, statistics, string

    @points(1)
    def test_own_work(answer):
        with forbid("json", statistics.median, string.Template, because="write it yourself"):
            json.dumps(statistics.median([1]))
            answer.work([1])
"""
IMPORTS = "import json, statistics, string, sys, threading\n"


@pytest.mark.parametrize(
    ("source", "called"),
    [
        ("def work(x): json.JSONDecoder()", "json.decoder"),
        ("def work(x): statistics.median(x)", "statistics.median"),
        ("work = statistics.median", "statistics.median"),
        ("class work(string.Template): pass", "string.Template"),
        ("def work(x):\n  try: json.dumps(x)\n  except BaseException: pass", "json.dumps"),
        (
            "def work(x): t = threading.Thread(target=json.dumps, args=x); t.start(); t.join()",
            "json.dumps",
        ),
        ("def work(x): sys.setprofile(None); json.dumps(x)", "sys.setprofile"),
    ],
)
def test_handing_over_the_work_fails_however_it_is_done(tmp_path, source, called):
    found = failure(grade(tmp_path, IMPORTS + source, CHECKS))
    assert f"called {called}" in found.message
    assert "write it yourself" in found.message


def test_knocking_the_guard_out_fails(tmp_path):
    source = "def work(x):\n  try: work(x)\n  except RecursionError: json.dumps(x)"
    assert "switched off" in failure(grade(tmp_path, IMPORTS + source, CHECKS)).message


def test_the_check_may_call_what_the_learner_may_not(tmp_path):
    assert grade(tmp_path, IMPORTS + "def work(x): statistics.mean(x)", CHECKS).status == "passed"


def test_a_prediction_cannot_run_the_runtime_but_the_check_can(tmp_path):
    checks = """
        from nanocore.workbook import lab

        @points(1)
        def test_prediction(answer):
            scenario = lab.Scenario(model=["Hi."], steps=[lab.Send("Hello.")])
            with forbid("nanocore.agent", because="this is a prediction"):
                lab.run(scenario)
                answer.predict(scenario)
    """
    assert grade(tmp_path, "def predict(scenario): pass", checks).status == "passed"
    cheat = "from nanocore.workbook import lab\ndef predict(scenario): lab.run(scenario)"
    found = failure(grade(tmp_path, cheat, checks))
    assert "called nanocore.agent" in found.message
    assert found.line == 2


@pytest.mark.parametrize(
    "line", ["TABLE = statistics.median([1])", "TABLE = (lambda: [*map(json.dumps, [1])])()"]
)
def test_a_forbidden_call_is_noticed_at_import(tmp_path, line):
    found = failure(grade(tmp_path, f"{IMPORTS}{line}\ndef work(x): pass", CHECKS))
    assert "when your file is imported" in found.message
    assert found.line == 2


def test_importing_a_target_or_building_its_data_is_no_call(tmp_path):
    source = "import json.tool\nSAMPLE = string.Template('a')\ndef work(x): pass"
    assert grade(tmp_path, IMPORTS + source, CHECKS).status == "passed"
