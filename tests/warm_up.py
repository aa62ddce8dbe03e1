"""Importing this builds, signs and packages a small project, and throws it away.

That fills Numba's cache, so that the test processes do not each compile. A process that is forked afterwards
also finds every module, template and compiled loop loaded.
"""

import gc
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.projects import run, small_project
from tests.signing import sign_everything

with TemporaryDirectory() as folder:
    manifest = small_project(Path(folder, "project"))
    result = run("build", manifest)
    assert result.code == 0, result.text
    sign_everything(manifest, Path(folder, "keys"))
    result = run("package", manifest, "-o", Path(folder, "package.zip"))
    assert result.code == 0, result.text

# Otherwise a fork's first collection would touch, and so copy, all of its parent's memory.
gc.freeze()
