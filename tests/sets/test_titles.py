import steplens
from steplens.model import Action, Run, Task, describe
from steplens.sets.labels import whole_title
from steplens.sets.run_summary import facts_of
from steplens.sets.titles import distinct_titles

START = "You are a careful engineer, and this is your task for the day:\n"


def test_a_long_shared_start_is_left_out_up_to_its_last_sentence():
    tasks = [
        f"{START}Rule L060 is vague",
        f"{START}Rule L031 fires twice",
        "What is the capital of Peru?",
        "What is the capital of Chad?",
    ]
    titles = distinct_titles(tasks * 2)
    assert [titles[task] for task in tasks] == ["…Rule L060 is vague", "…Rule L031 fires twice", *tasks[2:]]


def test_a_title_never_starts_inside_a_key():
    key = "sk-" + "aB3" * 14
    assert sorted(distinct_titles([f"{START}Use {key}1", f"{START}Use {key}2"]).values()) == [f"…{key}1", f"…{key}2"]


def test_a_title_that_is_told_apart_shows_no_markdown():
    issues = ["`dump` fails\n### Steps\n```python\ndump()\n```", "A crash\n**Describe the bug**"]
    tasks = [whole_title(Run(steps=[Task(text=START + issue)])) for issue in issues]
    assert sorted(distinct_titles(tasks).values()) == ["…A crash Describe the bug", "…dump fails Steps dump()"]


def test_a_row_says_what_a_patch_changes():
    patch = "diff --git a/src/a.py b/src/a.py\n--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
    assert facts_of(Run(steps=[Task(text="Mend it"), Action(answer=patch)])).answer == "Patch of a.py (+1 −1)"


def test_a_title_from_a_coding_agents_problem_shows_no_markdown():
    problem = "Crates are lost\n### Steps\r\n**Describe it**\r\nCall `load()`.\r\n```python\r\nload()\r\n```"
    task = f"<pr_description>\nConsider the following PR description:\n{problem}"
    run = steplens.load([{"role": "user", "content": task}, {"role": "assistant", "content": "Done."}])
    assert describe.title(run) == "Crates are lost Steps Describe it Call load(). load()"
