import subprocess
import tempfile

import pytest
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput


def refusal(function, *arguments, **options):
    """The text of the BadInput that the call must raise."""
    with pytest.raises(BadInput) as caught:
        function(*arguments, **options)
    return str(caught.value)


@st.composite
def damaged(draw, data):
    """`data` with a few runs of bytes replaced, dropped or added."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(st.binary(max_size=3)) + data[start + draw(st.integers(0, 3)) :]
    return data


def staged(folder):
    """The files that `git add -A` stages in a new repository at `folder`, whatever the user's settings."""
    with tempfile.TemporaryDirectory() as repository:
        git = ["git", "-c", "core.excludesFile=", f"--git-dir={repository}", "--work-tree=."]
        for command in (["init"], ["add", "-A"], ["ls-files", "-z"]):
            done = subprocess.run([*git, *command], cwd=folder, check=True, capture_output=True, text=True)
    return set(filter(None, done.stdout.split("\0")))
