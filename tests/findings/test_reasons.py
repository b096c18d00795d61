"""A run's reasons, from the run and the other runs of its eval."""

from dataclasses import replace

import pytest

from steplens import callback, load
from steplens.model import Action, Agent, Image, Run, Score, Task, Tool, ToolCall, ToolResult
from steplens.runset.collection import RunSet
from tests.support import PUBLIC, needs_public
from tests.support.agents import code, code_agent

REFUND = ("refund", {"order": "A17", "items": ["cup", "pot"]})
LOOK = ("look_up", {"order": "A17"})
PATCH = "diff --git a/src/{0} b/src/{0}\n--- a/src/{0}\n+++ b/src/{0}\n@@ -1 +1 @@\n-old\n+{1}\n"
APP_PATCH = PATCH.format("app.py", "new")
EDIT = "sed -i 's/old/new/' src/app.py"


def step(name, arguments, result="ok", failed=False):
    return Action(calls=[ToolCall(name, arguments, "1")], results=[ToolResult("1", result, failed)])


def run_of(*calls, score=0, task="Refund my order.", answer="Done.", right=None, **metadata):
    steps = [Task(text=task), *(step(*call) for call in calls), Action(output=answer, answer=answer)]
    return Run(steps=steps, score=None if score is None else Score(score, "given", right), metadata=metadata)


def support(*calls, expected=(REFUND,), **options):
    return run_of(*calls, expected_calls=[{"name": name, "arguments": given} for name, given in expected], **options)


def passing(*calls, **options):
    return [support(*calls, score=1, task=f"Task {number}", **options) for number in range(3)]


def reasons(run, others=()):
    return RunSet([run, *others], explains=True).map(id)[0].explanation.reasons


def kinds(run, others=()):
    return [reason.kind for reason in reasons(run, others)]


def test_a_wrong_argument_has_a_diff_and_the_steps_that_read_both_values():
    run = support((*LOOK, "Orders: A17"), (*LOOK, "Orders: B20"), ("refund", {"order": "B20", "items": ["pot", "cup"]}))
    [reason] = reasons(run, passing(LOOK, REFUND))
    assert reason.message == "At step 4, refund has order = B20, where A17 was expected"
    assert reason.diff == "- order: A17\n+ order: B20"
    assert [(other.step, other.text.split()[1]) for other in reason.related] == [(2, "expected"), (3, "given")]


def test_a_list_is_shown_item_by_item_and_a_value_that_was_never_read_is_named():
    [reason] = reasons(support(("refund", {"order": "A17", "items": ["Jug9", "cup"]})), passing(REFUND))
    assert reason.diff.splitlines() == ["  items:", "-   pot", "+   Jug9", "    cup"]
    assert "The given value Jug9 is in nothing that the agent had read by then." in reason.evidence


def test_order_other_keys_and_numbers_as_text_are_no_difference():
    expected = [("pay", {"sum": 5, "note": None}), REFUND]
    made = [("refund", {"items": ["pot", "cup"], "order": "A17", "why": "broken"}), ("pay", {"sum": "5"})]
    assert kinds(support(*made, expected=expected)) == []


def test_a_call_that_failed_was_not_made():
    [reason] = reasons(support((*REFUND, "Error: too late", True)), passing(REFUND))
    assert reason.message == "The expected call of refund was tried at step 2, and failed: Error: too late"


def test_passing_runs_show_which_tools_and_arguments_are_harmless():
    run = support(LOOK, ("delete", {}), REFUND)
    assert [reason.tool for reason in reasons(run, passing(LOOK, REFUND))] == ["delete"]
    assert [reason.tool for reason in reasons(run, passing(("delete", {}), REFUND))] == ["look_up"]

    noted = [("refund", {"order": "A17", "note": "Sorry"})]
    others = passing(("refund", {"order": "A17", "note": "Apologies"}), expected=noted)
    wrong = support(("refund", {"order": "B20", "note": "Oops"}), expected=noted)
    assert [reason.argument for reason in reasons(wrong, others)] == ["order"]


def test_alone_an_extra_call_is_the_last_resort_and_says_what_is_not_known():
    assert kinds(support(LOOK)) == ["missing_call"]
    assert kinds(support(LOOK, REFUND, score=None)) == []
    first, _ = reasons(support(LOOK, REFUND, ("delete", {})))
    assert (first.tool, "No passing run shows" in first.evidence) == ("delete", True)
    assert first.message.endswith("(this may not be what lost the score)")


def test_a_call_from_code_has_the_arguments_that_are_written_out():
    def coded(code):
        return replace(support(), steps=[Task(text="Refund."), Action(code=code, observation="ok")])

    assert kinds(coded("refund(order=found)")) == kinds(coded("for _ in found:\n    refund(order='B20')")) == []
    assert kinds(coded("done = refund(order='A17', items=('pot', 'cup'))")) == []
    assert [reason.argument for reason in reasons(coded("print(refund(order='B2', items=['cup', 'pot']))"))] == [
        "order"
    ]
    listed = replace(coded("refund('B20', ['cup', 'pot'])"), agent=Agent(tools=(Tool("refund", "", REFUND[1]),)))
    assert (kinds(listed), kinds(replace(listed, agent=Agent()))) == (["wrong_call"], [])
    assert kinds(coded("print('refund(order)')")) == ["missing_call"]


def test_an_outage_comes_before_the_call_that_it_prevented():
    assert kinds(support((*LOOK, "Error: the quota is used up", True)))[:2] == ["broken_tool", "missing_call"]


def test_an_outage_in_a_sub_agent_is_the_reason_of_the_run():
    helper = run_of((*LOOK, "Error: the quota is used up", True), score=None)
    run = Run(steps=[Task(text="Ask."), Action(code="helper()", observation="", children=[helper])], score=Score(0))
    assert [(reason.kind, reason.step) for reason in reasons(run)] == [("broken_tool", 2)]


def test_an_expected_output_must_be_in_a_reply():
    assert kinds(run_of(answer="You get $1,250.00 back.", expected_outputs=["1250"])) == []
    [reason] = reasons(run_of((*LOOK, "Paid: 1250"), expected_outputs=["1250"]))
    assert (reason.kind, reason.related[0].step) == ("missing_output", 2)


def test_a_run_that_passed_or_is_still_going_has_no_reason():
    assert kinds(support(score=1)) == kinds(replace(support(), state="running")) == []


FILLER = " Nothing else is known." * 20


@pytest.mark.parametrize(
    ("read", "right", "answer", "first"),
    [
        ("Built by Jose Nunez, not by Ada Byron.", "José Núñez", "Ada Byron", "found_but_missed"),
        ("Built by Ada Byron.", "José Núñez", "Ada Byron", "never_found"),
        ("The harbour lighthouse dates from 1871, or 1875." + FILLER, "1871", "1875", "found_but_missed"),
        ("Copyright 1871." + FILLER + " It dates from 1875.", "1871", "1875", None),
        ("Page 12 of 40." + FILLER, "12", "40", None),
        ("It opened on 3rd Mar 1871, or in 1875.", "March 3, 1871", "1875", None),
        ("It is 41.4996 high, or 12.", "41.5", "12", None),
        ("It has a lamp.", "yes", "no", None),
        ("It has a lamp.", "\\frac{1}{2}", "2", None),
        ("Built by Ada Byron.", "Ada Byron", "It was Ada Byron.", None),
    ],
)
def test_the_expected_answer_is_looked_for_in_what_was_read(read, right, answer, first):
    run = run_of(("search", {}, read), task="Tell me of the harbour lighthouse.", answer=answer, right=right)
    assert kinds(run)[:1] == ([first] if first else [])


def test_nothing_is_called_unread_where_an_image_or_a_missing_result_may_hold_it():
    run = run_of(("search", {}, "Nothing."), answer="Ada Byron", right="José Núñez")
    assert kinds(run) == ["never_found", "unsupported_answer"]
    assert reasons(run_of(("add", {}, "Sum: 2520"), answer="It is 2520.", right="1260"))[0].related[0].step == 2
    for unseen in (replace(run.steps[1], images=(Image(),)), Action(calls=[ToolCall("search")])):
        assert kinds(replace(run, steps=(run.steps[0], unseen, run.steps[2]))) == []


@pytest.mark.parametrize(
    ("answer", "is_supported"),
    [("It is 1,871.", True), ("About 52.4 m.", True), ("It is 1875.", False), ("Perhaps by Ada Byron.", False)],
)
def test_an_answer_without_support_is_found_also_in_a_passing_run(answer, is_supported):
    run = run_of(("search", {}, "Built in 1871, 52.38 m high."), answer=answer, score=1)
    assert kinds(run) == ([] if is_supported else ["unsupported_answer"])


def test_an_answer_that_code_computed_is_supported():
    steps = [
        Task(text="Add."),
        Action(code="x = 2**20", observation=""),
        Action(code="final_answer(x)", answer="1048576"),
    ]
    assert kinds(Run(steps=steps)) == []


def coding(*commands, patch=APP_PATCH, **options):
    calls = [
        ("bash", {"command": one}) if isinstance(one, str) else ("bash", {"command": one[0]}, one[1])
        for one in commands
    ]
    return run_of(*calls, model_patch=patch, **options)


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (["pytest", EDIT, "git diff"], "Nothing was run to test the last edit, of src/app.py at step 3"),
        ([EDIT, ("pytest -q", "== 1 failed, 4 passed in 0.1s ==")], "The last test run, at step 3, has failures"),
        ([EDIT, ("pytest", "1 failed in 0.1s"), ("pytest", "5 passed, 0 failed")], None),
        ([EDIT, ("pytest", "1 failed in 0.1s"), ("git stash && pytest", "1 failed in 0.1s"), "git stash pop"], None),
        ([EDIT, "python check.py"], None),
        ([f"{EDIT} && pytest"], None),
        ([EDIT, "pytest", "echo x > src/myapp.py"], None),
        ([EDIT, "pytest", "git stash", ("pytest", "1 failed in 0.1s"), "git stash pop"], None),
    ],
)
def test_the_last_edit_needs_a_test_that_passes(commands, message):
    assert [reason.message.partition(":")[0] for reason in reasons(coding(*commands))] == ([message] if message else [])


def test_an_empty_patch():
    assert [reason.message for reason in reasons(coding("ls", patch=""))] == ["The agent handed in an empty patch"]


def test_a_run_is_compared_with_the_passing_run_of_its_task_and_eval_that_is_most_like_it():
    failed = run_of(LOOK, ("refund", {"order": "B20"}))
    near, far = run_of(LOOK, REFUND, score=1), run_of(REFUND, score=1)
    [reason] = reasons(failed, [far, near])
    assert reason.message == "At step 3 this run calls refund, where a passing run of its task called it differently"
    assert reason.other_run == RunSet([near]).map(id)[0].id
    assert kinds(failed, [replace(near, labels={"eval": "other"}), replace(near, task_id="another")]) == []


def test_patches_are_compared_by_their_files():
    other = coding(EDIT, "pytest", patch=APP_PATCH + PATCH.format("db.py", "new"), score=1)
    [reason] = reasons(coding("ls", EDIT, "pytest"), [other])
    assert (reason.step, reason.message) == (3, "A passing run of this task changed src/db.py, and this run did not")


@needs_public
@pytest.mark.slow
def test_nearly_all_failed_runs_of_tau_bench_have_a_reason_and_no_passing_one():
    runs = RunSet([PUBLIC / "sets" / "tau_airline.tar.xz"], explains=True).map(lambda run: run.score.value)
    scores = [run.result for run in runs if run.explanation.reasons]
    assert scores.count(0) >= 105
    assert scores.count(1) == 0


@pytest.mark.parametrize(("spec", "kind"), [("none", "found_but_missed"), ("cap:max_chars=200", "never_found")])
def test_an_answer_that_pruning_hid_is_not_said_to_have_been_read(spec, kind):
    page = f"print('{FILLER} Built by ' + 'zenuN esoJ'[::-1] + '.{FILLER}')"
    agent = code_agent([code(page), code("final_answer('Ada Byron')")], step_callbacks=[callback(spec)])
    agent.run("Who built it?")
    assert kinds(replace(load(agent), score=Score(0, "given", "Jose Nunez")))[0] == kind
