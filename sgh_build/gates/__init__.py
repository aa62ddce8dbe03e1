"""The human gates: what people are asked, what they signed, and what is still open.

`requests`, `rejections`, `standing` and `state` decide, from values alone. `keygen`, `store`, `twins` and
`review` fetch those values from ssh-keygen and the project's folder. `signing` needs a person at a terminal.
`offers` says what a review page asks, and `importing` files what a person signed there.
"""

from sgh_build.gates.pending_file import write_pending
from sgh_build.gates.requests import Request, requests_of
from sgh_build.gates.result import GateReport
from sgh_build.gates.verification import package_digests, review_gates

__all__ = ["GateReport", "Request", "package_digests", "requests_of", "review_gates", "write_pending"]
