"""Translates between a Python function's arguments and the JSON that the checks see."""

import dataclasses
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, PydanticUserError, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticUndefined, core_schema, to_jsonable_python

from checkrein.core.binary import bytes_as_text, text_as_bytes
from checkrein.core.errors import UsageError

_SCALARS = frozenset({str, int, float, bool, NoneType})
_EXTRA = "**"
Tools = Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]]
TOOL_NAME = "__checkrein_name__"  # the attribute in which `@guard.tool` leaves it


def by_name(tools: Tools) -> dict[str, Callable[..., Any]]:
    """Handlers by tool name, from such a mapping or from functions."""
    handlers = [*(tools.values() if isinstance(tools, Mapping) else tools)]
    if not all(map(callable, handlers)):
        raise UsageError(
            "`tools` holds functions, or maps tool names to them. Definitions come from manifests."
        )
    if isinstance(tools, Mapping):
        return dict(tools)
    return {getattr(handler, TOOL_NAME, None) or handler.__name__: handler for handler in handlers}


class ToolSignature:
    """A function's parameters as a JSON Schema, and its calls as JSON objects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        inner = inspect.unwrap(function)
        if inspect.ismethod(inner):
            inner = inner.__func__
        if not inspect.isfunction(inner):
            raise UsageError(f"A tool must be a function or a method, not a {type(inner).__name__}.")
        self._name = inner.__name__
        if any(inspect.isgeneratorfunction(f) or inspect.isasyncgenfunction(f) for f in (function, inner)):
            raise UsageError(
                f"`{self._name}` is a generator, which would run after its result was checked. Return a list."
            )
        declared = list(inspect.signature(function).parameters.values())
        for parameter in declared:
            if parameter.kind is parameter.VAR_POSITIONAL:
                raise UsageError(f"`{self._name}` takes *{parameter.name}, which has no names. Take a list.")
        self._receivers = int(_takes_receiver(function, declared))
        del declared[: self._receivers]

        self._parameters = {
            _EXTRA if p.kind is p.VAR_KEYWORD else p.name: _Parameter(p, self._name, inner.__globals__)
            for p in declared
        }
        self._positional = [p.name for p in declared if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._positional_only = [p.name for p in declared if p.kind is p.POSITIONAL_ONLY]
        self._defaults = {name: p.default for name, p in self._parameters.items() if p.has_json_default}
        self._unchecked_defaults = {
            name: p.field.default
            for name, p in self._parameters.items()
            if p.field.default is not PydanticUndefined and not p.has_json_default
        }
        self._factories = {name: p for name, p in self._parameters.items() if p.field.default_factory}
        self._other = self._parameters.get(_EXTRA) or _Parameter(
            inspect.Parameter("other", inspect.Parameter.VAR_KEYWORD), self._name, {}
        )
        self.description = inspect.getdoc(function) or None
        self.schema = self._schema()

    def to_json(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The call's arguments by name. Missing and unknown ones are left for the schema to deny."""
        if not 0 <= len(args) - self._receivers <= len(self._positional):
            most = len(self._positional) + self._receivers
            raise UsageError(f"`{self._name}` takes up to {most} positional arguments, and got {len(args)}.")
        given = dict(kwargs)
        for name, value in zip(self._positional, args[self._receivers :], strict=False):
            if name in given:
                raise UsageError(f"`{self._name}` got `{name}` both by position and by name.")
            given[name] = value
        for name, parameter in self._factories.items():
            if name not in given:
                given[name] = parameter.field.get_default(call_default_factory=True, validated_data=given)
        for name, value in given.items():
            if type(value) not in _SCALARS and not _is_json(value):
                given[name] = self._parameters.get(name, self._other).to_json(value)
        return self._defaults | given

    def bind(
        self, checked: Mapping[str, Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments to run with. The original call gives `self` or `cls`, and types that JSON lacks."""
        named = {**self._unchecked_defaults, **checked}
        given = dict(zip(self._positional, args[self._receivers :], strict=False), **kwargs)
        for name, value in checked.items():
            parameter = self._parameters.get(name, self._other)
            if parameter.typed:
                named[name] = parameter.from_json(value)
            if type(given.get(name)) not in _SCALARS:
                named[name] = _in_own_types(named[name], given[name], takes_any=parameter.takes_any)
        leading = args[: self._receivers]
        for name in self._positional_only:
            if name not in named:
                raise UsageError(f"`{self._name}` needs `{name}`.")
            leading += (named.pop(name),)
        return leading, named

    def _schema(self) -> dict[str, Any]:
        schemas, definitions = TypeAdapter.json_schemas(
            [(name, "validation", p.adapter) for name, p in self._parameters.items()],
            schema_generator=_SchemaGenerator,
        )
        properties = {name: schema for (name, _), schema in schemas.items()}
        extra = properties.pop(_EXTRA, False)
        for name, default in self._defaults.items():
            properties[name]["default"] = default
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name in properties if self._parameters[name].field.is_required()],
            "additionalProperties": True if extra == {} else extra,
            **definitions,
        }


class _Parameter:
    """One parameter. It is `typed` if JSON values need converting before the function gets them."""

    def __init__(self, parameter: inspect.Parameter, function: str, namespace: dict[str, Any]) -> None:
        star = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
        self.label = f"`{star}{parameter.name}` of `{function}`"
        try:
            self.field = _field(parameter, namespace)
            annotation = _annotation(self.field)
            options = Field(
                description=self.field.description,
                discriminator=self.field.discriminator,
                json_schema_extra=_secret_marks(self.field),
            )
            described: Any = Annotated[annotation, options]
            self.adapter: TypeAdapter[Any] = TypeAdapter(described)
            self.adapter.json_schema()
        except NameError as error:
            raise UsageError(
                f"The type of {self.label} is unknown: {error}. Define it at module level, above the tool."
            ) from error
        except PydanticUserError as error:
            raise UsageError(f"The type of {self.label} has no JSON form. Use one that has.") from error
        self.typed = not _is_json_type(annotation)
        self.takes_any = _takes_any(annotation)

        # A default that JSON cannot carry, such as a sentinel, goes unchecked: the tool itself chose it.
        self.has_json_default = False
        if self.field.default is not PydanticUndefined:
            with suppress(ValueError):
                self.default = self.to_json(self.field.default)
                rebuilt = self.adapter.validate_json(json.dumps(self.default, allow_nan=False))
                self.has_json_default = rebuilt == self.field.default

    # Both directions raise outside the handler: pydantic's errors quote the value.

    def to_json(self, value: object) -> Any:
        with suppress(ValueError, TypeError, RecursionError):
            return _to_json(self.adapter.dump_python(value, by_alias=True, round_trip=True, warnings=False))
        raise UsageError(f"The {type(value).__name__} given for {self.label} cannot be turned into JSON.")

    def from_json(self, value: object) -> Any:
        with suppress(ValueError):
            return self.adapter.validate_json(json.dumps(value), by_alias=True, by_name=False)
        raise UsageError(f"The value given for {self.label} does not fit its type.")


class _SchemaGenerator(GenerateJsonSchema):
    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        """Pydantic's pattern looks ahead, which a linear-time regex engine cannot do."""
        result = super().decimal_schema(schema)
        for choice in result.get("anyOf", [result]):
            if choice["type"] == "string":
                choice["pattern"] = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
        return result


def _takes_receiver(function: Callable[..., Any], declared: list[inspect.Parameter]) -> bool:
    """Outside a class body, a parameter named `self` or `cls` is an argument like any other."""
    owner = function.__qualname__.rpartition(".")[0]
    unbound = not inspect.ismethod(function) and not isinstance(function, staticmethod)
    in_class = bool(owner) and not owner.endswith("<locals>")
    return unbound and in_class and bool(declared) and declared[0].name in ("self", "cls")


def _field(parameter: inspect.Parameter, namespace: dict[str, Any]) -> FieldInfo:
    """Each annotation is resolved alone, so that the return type need not exist at run time."""
    written = Any if parameter.annotation is parameter.empty else parameter.annotation
    holder = SimpleNamespace(__annotations__={"value": written})
    annotation = get_type_hints(holder, namespace, include_extras=True)["value"]
    if parameter.default is parameter.empty:
        return FieldInfo.from_annotation(annotation)
    return FieldInfo.from_annotated_attribute(annotation, parameter.default)


def _secret_marks(field: FieldInfo) -> dict[str, Any]:
    """The keywords by which a field calls its argument secret."""
    extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    return {
        key: value for key, value in (("format", "password"), ("writeOnly", True)) if extra.get(key) == value
    }


def _annotation(field: FieldInfo) -> Any:
    annotation: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return annotation | None if field.default is None and annotation not in (Any, None) else annotation


def _is_json_type(annotation: Any) -> bool:
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Literal:
        return all(type(member) in _SCALARS for member in members)
    if origin is dict and members and members[0] not in (str, Any):
        return False
    return origin in (*_SCALARS, Any, list, dict, Union, UnionType) and all(map(_is_json_type, members))


def _takes_any(annotation: Any) -> bool:
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (list, dict):
        return not members or _takes_any(members[-1])
    return any(map(_takes_any, members)) if origin in (Union, UnionType) else origin in (Any, object)


def _in_own_types(checked: Any, given: Any, *, takes_any: bool) -> Any:
    """`checked`, with each scalar in the type that the caller gave it. Every value is still the checked one."""
    own = partial(_in_own_types, takes_any=takes_any)
    if isinstance(given, bytes | bytearray):
        if type(checked) is bytes or (takes_any and type(checked) is str):
            data = text_as_bytes(_to_json(checked), given)
            return data if isinstance(given, bytes) or not takes_any else bytearray(data)
    elif _is_numpy_scalar(given) or isinstance(given, datetime | time):  # these cannot change
        plain = given.item() if _is_numpy_scalar(given) else given
        fits = takes_any or isinstance(plain, type(checked))
        return given if fits and _to_json(plain) == _to_json(checked) else checked
    elif type(checked) in (list, tuple) and isinstance(given, list | tuple) and len(checked) == len(given):
        return type(checked)(map(own, checked, given))
    elif type(checked) is dict and isinstance(given, Mapping):
        return {key: own(item, given.get(key)) for key, item in checked.items()}
    elif isinstance(checked, BaseModel) or dataclasses.is_dataclass(checked):
        for name in getattr(type(checked), "model_fields", None) or _field_names(checked):
            part = given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)
            if part is not None and hasattr(checked, name):
                object.__setattr__(checked, name, own(getattr(checked, name), part))
    return checked


def _field_names(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record)] if dataclasses.is_dataclass(record) else []


def _is_numpy_scalar(value: Any) -> bool:
    """A number, a boolean or text."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.generic) and value.dtype.kind in "biufU"


def _is_json(value: object) -> bool:
    """Cycles, depth and NaN pass here: the engine denies them, and records that it did."""
    waiting, seen = [value], set()
    for item in waiting:
        if type(item) in _SCALARS or id(item) in seen:
            continue
        seen.add(id(item))
        if type(item) is list:
            waiting += item
        elif type(item) is dict and all(type(key) is str for key in item):
            waiting += item.values()
        else:
            return False
    return True


def _to_json(value: Any) -> Any:
    """Pydantic's own JSON mode would turn NaN into null and a secret into asterisks."""
    if type(value) in _SCALARS:
        return value
    if _is_numpy_scalar(value):
        return _to_json(value.item())
    if isinstance(value, bytes | bytearray):
        return bytes_as_text(value)
    if isinstance(value, Mapping):
        return {key: _to_json(item) for key, item in zip(_json_keys(value), value.values(), strict=True)}
    if isinstance(value, set | frozenset):
        return sorted(map(_to_json, value), key=repr)
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return _to_json(value.get_secret_value())
    if isinstance(value, Decimal) and not value.is_finite():
        return float(value)
    return to_jsonable_python(value, inf_nan_mode="constants")


def _json_keys(mapping: Mapping[Any, Any]) -> list[str]:
    return list(to_jsonable_python(dict.fromkeys(mapping)))
