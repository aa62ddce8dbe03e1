"""The human gates: what people are asked, what they signed, and what is still open.

`requests`, `standing` and `state` decide, from values alone. `keygen`, `store` and `review` fetch those
values from ssh-keygen and the project's folder. `signing` needs a person at a terminal, and
`importing` files what one signed in a browser.
"""

from sgh_build.gates.pending import write_pending
from sgh_build.gates.report import GateReport
from sgh_build.gates.requests import Request, requests_of
from sgh_build.gates.review import package_digests, review_gates

__all__ = ["GateReport", "Request", "package_digests", "requests_of", "review_gates", "write_pending"]
