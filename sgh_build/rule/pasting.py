"""Lines of YAML for a person to paste into a manifest."""

import json
import re
from decimal import Decimal

from sgh_build.rule.model import Relaxation, Swap
from sgh_build.values import show

REASON_WANTED = "Say why here."
# Editors and other tools would read these words, and anything that starts with a digit, as no text.
_SAFE_UNQUOTED = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z][a-z0-9_./-]*", re.IGNORECASE)


def placeholder_problem(reason: str) -> str | None:
    """Why a reason cannot be taken, if it is still the one that a pasted line comes with."""
    if re.findall(r"\w+", reason.casefold()) != re.findall(r"\w+", REASON_WANTED.casefold()):
        return None
    return f"'{REASON_WANTED}' is only a placeholder. Write your own reason in its place."


def flow_mapping(**keys: object) -> str:
    return (
        "{"
        + ", ".join(f"{key}: {yaml_scalar(value)}" for key, value in keys.items() if value is not None)
        + "}"
    )


def swap_yaml(swap: Swap, new: Relaxation | None = None) -> str:
    """A swap, after the relaxation that it names if that is `new`."""
    swaps = f"swaps:\n  - {flow_mapping(**swap.model_dump())}"
    return f"{relaxation_yaml(str(swap.under), new)}\n{swaps}" if new else swaps


def relaxation_yaml(name: str, relaxation: Relaxation) -> str:
    return (
        f"relaxations:\n  {yaml_scalar(name)}: {flow_mapping(**relaxation.model_dump(exclude_defaults=True))}"
    )


def yaml_scalar(value: object) -> str:
    if isinstance(value, Decimal):
        return show(value)
    return (
        value
        if isinstance(value, str) and _SAFE_UNQUOTED.fullmatch(value)
        else json.dumps(value, ensure_ascii=False)
    )
