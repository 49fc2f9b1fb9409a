"""The τ benchmarks' tool schemas, read from their Python source. Nothing in it is run."""

import ast
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgeprobe.logs.protocol import LogFile
from edgeprobe.logs.tools import Schemas, tools_of_file

# Gives the text of a file, by its path in the benchmark's repository.
Read = Callable[[str], str]
Schema = dict[str, Any]

_PLAIN_TYPES: dict[str, Schema] = {
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "dict": {"additionalProperties": True, "type": "object"},
}


def schema_file(benchmark: str, domain: str) -> str:
    """Name the file of a domain's schemas, from the folder of the benchmark's logs."""
    return f"schemas/{benchmark}-{domain}.json"


def is_schema_file(path: Path) -> bool:
    return path.match(schema_file("tau*-bench", "*"))


def fetched_schemas(file: LogFile, benchmark: str, domain: str) -> Schemas:
    """Return the schemas that `fetch` put beside a log, unless the user gave others."""
    if file.tools or not domain.isalpha():
        return ()
    return tools_of_file(file.values_of(file.path.parent / schema_file(benchmark, domain)))


def tau_schemas(domain: str, read: Read) -> list[Schema]:
    """Each of τ-bench's tools has a module, in which `get_info` returns a literal."""
    folder, schemas = f"tau_bench/envs/{domain}/tools", []
    for module in re.findall(r"(?m)^from \.(\w+) import", read(f"{folder}/__init__.py")):
        for node in ast.walk(ast.parse(read(f"{folder}/{module}.py"))):
            match node:
                case ast.FunctionDef(name="get_info", body=[ast.Return(ast.Dict() as schema)]):
                    schemas.append(ast.literal_eval(schema))
    return schemas


def tau2_schemas(domain: str, read: Read) -> list[Schema]:
    """τ²-bench has pydantic make a schema of each tool's signature and docstring. So does this."""
    folder = f"src/tau2/domains/{domain}"
    types: dict[str, ast.AST] = {}
    for statement in ast.parse(read(f"{folder}/data_model.py")).body:
        match statement:
            case ast.ClassDef(name):
                types[name] = statement
            case ast.Assign([ast.Name(name)], value):
                types[name] = value
    return [
        _tool(node, types)
        for node in ast.walk(ast.parse(read(f"{folder}/tools.py")))
        if isinstance(node, ast.FunctionDef)
        and any(ast.unparse(mark).startswith("is_tool(") for mark in node.decorator_list)
    ]


def _tool(function: ast.FunctionDef, types: dict[str, ast.AST]) -> Schema:
    description, explained = _docstring(ast.get_docstring(function) or "")
    arguments, fields, models = function.args.args[1:], {}, dict[str, Schema]()
    for argument in arguments:
        fields[argument.arg] = _type(argument.annotation, types, models)
        if argument.arg in explained:
            fields[argument.arg]["description"] = explained[argument.arg]
    for argument, default in zip(arguments[::-1], function.args.defaults[::-1], strict=False):
        fields[argument.arg]["default"] = ast.literal_eval(default)
    parameters = _object("parameters", fields)
    if models:
        parameters = {"$defs": _sorted(models), **parameters}
    described = {"name": function.name, "description": description, "parameters": parameters}
    return {"type": "function", "function": described}


def _docstring(text: str) -> tuple[str, dict[str, str]]:
    """Return the description in a docstring of Google's style, and those of its arguments."""
    opening, *rest = re.split(r"(?m)^(Args|Returns|Raises):[ ]*\n", text)
    first_line, _, others = opening.partition("\n")
    listed = dict(zip(rest[::2], rest[1::2], strict=True)).get("Args", "")
    entries = re.findall(r"(?m)^ {4}(\w+): (.*(?:\n {5,}.*)*)", listed)
    explained = {name: re.sub(r"\n +", "\n", said).strip() for name, said in entries}
    return f"{first_line}\n\n{others.strip()}".strip(), explained


def _type(node: ast.AST | None, types: dict[str, ast.AST], models: dict[str, Schema]) -> Schema:
    """Return an annotation's JSON schema, and add the classes that it names to `models`."""
    match node:
        case ast.Name(name) if name in _PLAIN_TYPES:
            return dict(_PLAIN_TYPES[name])
        case ast.Name(name):
            return _type(types[name], types, models)
        case ast.Subscript(ast.Name("List"), item):
            return {"items": _type(item, types, models), "type": "array"}
        case ast.Subscript(ast.Name("Literal"), choices):
            return {"enum": list(ast.literal_eval(choices)), "type": "string"}
        case ast.BinOp(left, ast.BitOr(), right):
            return {"anyOf": [_type(side, types, models) for side in (left, right)]}
        case ast.ClassDef(name, body=statements):
            fields = {}
            for statement in statements:
                match statement:
                    case ast.AnnAssign(ast.Name(field), annotation, ast.Call(keywords=[said])):
                        description = {"description": ast.literal_eval(said.value)}
                        fields[field] = _type(annotation, types, models) | description
            models[name] = _object(name, fields)
            return {"$ref": f"#/$defs/{name}"}
    raise ValueError("an argument has a type that is not known")


def _object(title: str, fields: dict[str, Schema]) -> Schema:
    properties = {
        name: _sorted(field | {"title": name.replace("_", " ").title()})
        for name, field in fields.items()
    }
    schema = {"properties": properties, "title": title, "type": "object"}
    required = [name for name, field in fields.items() if "default" not in field]
    return _sorted({**schema, "required": required} if required else schema)


def _sorted(schema: Schema) -> Schema:
    """Order the keys as pydantic does, since the order reaches the prompt."""
    return dict(sorted(schema.items()))
