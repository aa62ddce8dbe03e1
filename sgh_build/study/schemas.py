"""JSON Schemas of every file that sgh-build reads or writes, generated from the models."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from sgh_build.parts.declaration import GeneratorPart, OverlayPart, Part, ScreenPart
from sgh_build.study import catalog
from sgh_build.study.manifest import Manifest


def schema_of(model: type[BaseModel], mode: JsonSchemaMode = "serialization") -> dict[str, Any]:
    return {"$schema": GenerateJsonSchema.schema_dialect, **model.model_json_schema(mode=mode)}


def manifest_schema() -> dict[str, Any]:
    """Return the manifest's schema for editors: with each built-in part's parameters, and with `extends`."""
    schema = schema_of(Manifest, "validation")
    keys, models = schema["properties"], schema["$defs"]

    def parameters(part: Part) -> dict[str, Any]:
        own = part.parameters.model_json_schema()
        models.update(own.pop("$defs", {}))
        own.pop("required", None)  # A grid may supply them.
        return own | {"description": part.summary}

    for part in catalog.BUILT_IN:
        if isinstance(part, GeneratorPart):
            condition = {"properties": {"kind": {"const": part.name}}, "required": ["kind"]}
            case = {"if": condition, "then": {"properties": {"parameters": parameters(part)}}}
            models["GeneratorBlock"].setdefault("allOf", []).append(case)
        elif isinstance(part, OverlayPart):
            block = {"$ref": "#/$defs/OverlayBlock", "properties": {"parameters": parameters(part)}}
            keys["overlays"].setdefault("properties", {})[part.name] = block
        elif part not in catalog.DERIVED:
            section = keys["screens" if isinstance(part, ScreenPart) else "instruments"]
            section.setdefault("properties", {})[part.name] = parameters(part) | {"type": ["object", "null"]}
    models["Filter"]["properties"]["metric"]["examples"] = [
        metric.name for part in catalog.BUILT_IN for metric in part.metrics
    ]
    # A manifest that extends another may leave out any key, or remove it with null.
    extending = {
        "required": ["extends"],
        "properties": {"extends": {"type": "string", "description": "The manifest to build on."}},
    }
    whole = {key: schema.pop(key) for key in ("properties", "required", "additionalProperties")}
    return schema | {"anyOf": [whole, extending]}
