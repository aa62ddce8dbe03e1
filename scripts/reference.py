"""The reference pages, from the parser, the models and the parts' declarations."""

import inspect
import json
import re
from typing import get_args

import click
from pydantic import BaseModel

import sgh_build
from sgh_build.base import markdown
from sgh_build.base.display import Displayable
from sgh_build.cli import main as cli
from sgh_build.parts.declaration import GeneratorPart, OverlayPart, ScreenPart
from sgh_build.protocol import Protocol
from sgh_build.study import catalog
from sgh_build.study.manifest import Manifest

NOTICE = "<!-- Generated from the code by `make generated`. -->"


def pages():
    sections = {
        "commands": commands(),
        "manifest": manifest(),
        "protocol": protocol(),
        "metrics": metrics(),
        "parts": parts(),
        "api": api(),
    }
    return {name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in sections.items()}


def table(headers, rows):
    """The cells are Markdown, in which only a pipe would end a cell early."""
    return markdown.table(headers, ([str(cell).replace("|", "\\|") for cell in row] for row in rows))


def commands():
    yield "# Commands"
    yield from help_of(click.Context(cli, info_name="sgh-build", terminal_width=100))


def help_of(context):
    if not context.command.hidden:
        yield f"## {context.command_path}\n\n```text\n{context.get_help()}\n```"
    if isinstance(context.command, click.Group):
        for name in context.command.list_commands(context):
            yield from help_of(click.Context(context.command.get_command(context, name), context, name))


def manifest():
    yield "# The manifest's keys"
    yield (
        "[Select the finals](../how-to/select.md) explains `extends`, the tables and the rule. "
        "[Parts](parts.md) lists the parameters of instruments, screens, generators and overlays."
    )
    yield from models(Manifest)


def protocol():
    yield "# A protocol file's keys"
    yield "[Protocols](../how-to/freeze.md#protocols) explains them."
    yield from models(Protocol)


def models(model):
    schema = model.model_json_schema()
    for name, part in {model.__name__: schema, **schema["$defs"]}.items():
        if "properties" in part:
            yield f"## {name}\n\n{' '.join(part.get('description', '').split())}\n\n{keys(part)}"


def keys(schema, links=True):
    rows = [
        [
            f"`{name}`",
            kind(key, links),
            "required" if name in schema.get("required", ()) else default(key),
            key.get("description", ""),
        ]
        for name, key in schema["properties"].items()
    ]
    return table(["Key", "Value", "Default", "Meaning"], rows)


def default(key):
    value = key.get("default")
    return "" if value in (None, [], {}) else f"`{json.dumps(value, ensure_ascii=False)}`"


def kind(key, links):
    if "$ref" in key:
        name = key["$ref"].rpartition("/")[2]
        return (
            f"[{name}](#{name.lower()})"
            if links and name != "JsonValue"
            else name.replace("JsonValue", "anything")
        )
    if options := key.get("anyOf") or key.get("oneOf"):
        return " or ".join(kind(option, links) for option in options if option.get("type") != "null")
    if choices := key.get("enum") or ("const" in key and [key["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if inner := key.get("items"):
        return f"list of {kind(inner, links)}"
    if isinstance(inner := key.get("additionalProperties"), dict):
        return f"name → {kind(inner, links)}"
    return {"string": "text", "boolean": "true or false", "object": "mapping"}.get(
        key.get("type"), key.get("type", "anything")
    )


def metrics():
    yield "# Metrics"
    yield (
        "A rule may name any of these. A value is rounded once, to its decimals, and `verify` allows a "
        "recomputed one to differ by the tolerance. "
        "[Instruments](../explanation/instruments.md) gives the methods."
    )
    families = {}
    for part in catalog.BUILT_IN:
        for metric in part.metrics:
            row = [
                f"`{metric.name}`",
                metric.unit,
                metric.definition,
                metric.decimals,
                f"{metric.tolerance:g}",
                part.name,
            ]
            families.setdefault(metric.family, []).append(row)
    for family, rows in families.items():
        yield f"## {family.capitalize()}"
        yield table(["Metric", "Unit", "Definition", "Decimals", "Tolerance", "Part"], rows)


def parts():
    yield "# Parts and their parameters"
    places = {
        ScreenPart: "under `screens`",
        GeneratorPart: "as an arm's `generator`",
        OverlayPart: "under `overlays`",
    }
    nested = {}
    for part in (part for part in catalog.BUILT_IN if part not in catalog.DERIVED):
        extra = f" It needs the `{part.extra}` extra." if part.extra else ""
        yield f"## {part.name}"
        yield (
            f"{part.summary} Version {part.version}, set "
            f"{places.get(type(part), 'under `instruments`')}.{extra}"
        )
        schema = part.parameters.model_json_schema()
        nested |= schema.get("$defs", {})
        if schema["properties"]:
            yield keys(schema)
    for name, schema in nested.items():
        yield f"## {name}\n\n{schema.get('description', '')}\n\n{keys(schema)}"


def api():
    yield "# Python API"
    yield (
        "`import sgh_build` gives these names, with types. Each function is what the command of that job "
        "calls, and returns what its `--json` prints or more. Expected failures are subclasses of "
        "`SghError`. "
        "A function that reads pixels holds OpenCV and BLAS to one thread each in the calling process, since "
        "`Options.jobs` is the parallelism. Nothing here signs."
    )
    results = {}
    for name in sorted(set(sgh_build.__all__) - {"__version__"}, key=lambda name: (name[0].isupper(), name)):
        value = getattr(sgh_build, name)
        yield f"## {name}"
        if inspect.isfunction(value):
            yield f"```python\n{signature(value)}\n```"
            results |= {result.__name__: result for result in result_classes(value)}
        yield from docstring(value)
    yield "## Results"
    yield (
        "Each has a one-line `repr`, shows as a table in Jupyter, and gives that table's rows with "
        "`as_rows()`."
    )
    for name, result in sorted(results.items()):
        yield f"### {name}"
        yield from docstring(result)
        if issubclass(result, BaseModel) and "Attributes\n" not in inspect.getdoc(result):
            fields = {**result.model_fields, **result.model_computed_fields}
            rows = [[f"`{key}`", field.description or ""] for key, field in fields.items() if key != "format"]
            yield table(["Attribute", "Meaning"], rows)


def signature(function):
    """Return a function's parameters and its return type. The docstring gives the parameters' types."""
    full = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in full.parameters.values()]
    returned = re.sub(r"(\w+\.)+", "", inspect.formatannotation(full.return_annotation)).strip("'")
    return f"{function.__name__}{inspect.Signature(bare)} -> {returned}"


def result_classes(function):
    returned = inspect.signature(function).return_annotation
    options = get_args(returned) or [returned]
    return [option for option in options if isinstance(option, type) and issubclass(option, Displayable)]


def docstring(value):
    """Yield the Markdown of a numpydoc docstring."""
    summary, *sections = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value))
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        yield f"**{title}**"
        if title == "Examples":
            yield f"```python\n{body.strip()}\n```"
        elif title == "Notes":
            yield body.strip()
        else:
            yield "\n".join(entry(*found) for found in re.findall(r"(?m)^(\S.*)((?:\n+ +.*)*)", body))


def entry(heading, description):
    name, _, kind = heading.partition(" : ")
    return f"- `{name}`{f' ({kind})' if kind else ''}: {' '.join(description.split())}"
