"""The human gates: what people are asked, what they signed, and what is still open.

To audit how a gate comes to count as signed, read `statement`, `verification`, `state` and `rejections`, and
for a sample `sampling` and `bound`.

Formats and values:

- `definition`: the six built-in gates, and those that a manifest adds.
- `statement`: what a person signs.
- `signers`: who may sign what, parsed from `allowed_signers` and `revoked_keys`.
- `ledger`: a project's statements, once their signatures are checked.
- `result`: the report of every gate's state.
- `blind_test`: a blind test's key, guesses and score.

Decisions, which use no project file, clock or other program:

- `requests`: the questions that a build asks.
- `findings`: the facts that a signature binds. `evidence`: what a signer is shown beside them.
- `rejections`: what a rejection blocks, and what lifts it.
- `close_calls`: the finals that no sample may stand for.
- `draws`: how a draw names and orders its images. `bound`: what a sample shows of the rest.
- `sampling`: which finals a gate with a sample asks about.
- `state`: which approvals count, and so whether each gate is signed and how the images were reviewed.
- `release`: which approvals outsiders are shown.
- `offers`: the statement that a signer fills in for each question.
- `resemblance`: whether an image shows the same tissue as a rejected one.

Files and ssh-keygen:

- `ssh`: every call of ssh-keygen.
- `sshsig`: checks one signature, for most keys without ssh-keygen.
- `store`: the project's `gates/` folder.
- `rejected_images`: the kept copies of rejections and their pixels, and which finals are their twins.
- `answer_file`: the file that a review page sends back.
- `verification`: checks every signature and builds the ledger.

What the commands do:

- `signing`: `sign`, which needs a person at a terminal.
- `importing`: `gates import`, for what a person signed in a browser.
- `key_changes`: `gates add-signer` and `gates revoke`.
- `pending_file`: writes PENDING_HUMAN_GATES.md.
"""

from sgh_build.gates.pending_file import write_pending
from sgh_build.gates.requests import Request, requests_of
from sgh_build.gates.result import GateReport
from sgh_build.gates.verification import package_digests, review_gates

__all__ = ["GateReport", "Request", "package_digests", "requests_of", "review_gates", "write_pending"]
