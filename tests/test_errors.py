import shlex
import sys

from steplens.errors import missing_extra


def test_a_missing_extra_gives_the_command_for_this_environment():
    command = shlex.split(str(missing_extra("Asking", "models")).partition("with: ")[2])
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    assert sorted(package.partition(">")[0] for package in command[4:]) == ["litellm", "openai"]
