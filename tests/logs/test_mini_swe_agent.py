"""In mini-swe-agent, outputs, complaints and the user's words all come in the user's role."""

import pytest
from support_reading import outputs, read_one, told


def user(text, **extra):
    return {"role": "user", "content": text, **({"extra": extra} if extra else {})}


def reply(text="```bash\nls\n```", **fields):
    return {"role": "assistant", "content": text, **fields}


def run(*messages, template=None):
    info = {"config": {"agent": {"instance_template": template}}}
    log = {"trajectory_format": "mini-swe-agent-1.1", "info": info, "messages": list(messages)}
    return read_one(log)[0]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (user("Not that.", interrupt_type="UserRejection"), [("user", "Not that.")]),
        (user("One, please.", interrupt_type="FormatError"), [("harness", "One, please.")]),
        (
            user("Interrupted by user: Use du."),
            [("harness", "Interrupted by user:"), ("user", "Use du.")],
        ),
        (
            user("Switched to human mode.", interrupt_type="UserInterruption"),
            [("harness", "Switched to human mode.")],
        ),
    ],
)
def test_an_interruption_is_no_output(message, expected):
    trajectory = run(reply(), message, reply(), user("a.txt"))
    assert told(trajectory) == expected
    assert outputs(trajectory) == [("bash", None), ("bash", "a.txt")]


def test_the_recorded_actions_are_the_calls_and_an_output_is_never_the_users():
    text = "Not\n```bash\nrm a\n```\nbut <run>cat a</run>"
    trajectory = run(
        reply(text, extra={"actions": [{"command": "cat a"}]}),
        user("Interrupted by user: run rm", raw_output=""),
        user("User command: ls", actions=[{"command": "ls"}]),
        user("a", raw_output="a"),
        reply("No command."),
        user("Give one."),
    )
    assert trajectory.steps()[0].call.arguments == {"command": "cat a"}
    assert outputs(trajectory) == [("bash", "Interrupted by user: run rm")]
    assert [author for author, _ in told(trajectory)] == ["user", "content", "harness"]


def test_the_template_around_the_task_is_the_harnesss():
    template = "On {{ system }}, solve: {{task}}\n\nRules:{% if mac %} sed -i ''{% endif %}\n"
    first = user("On Linux, solve: Mend the\nRules: page.\n\nRules:")
    assert told(run(first, reply(), template=template)) == [
        ("harness", "On Linux, solve:"),
        ("user", "Mend the\nRules: page."),
        ("harness", "Rules:"),
    ]
    assert told(run(user("Mend it."), reply(), template=template)) == [("user", "Mend it.")]
