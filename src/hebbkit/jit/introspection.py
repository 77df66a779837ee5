"""Inspection of a function's code and of the outside values that it references."""

import builtins
import dis
import linecache
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, LazyImportType, ModuleType

from hebbkit.errors import RuleError

# The source of these packages is never inspected: Numba has its own implementations.
LIBRARY_PACKAGES = frozenset(
    ["builtins", "math", "cmath", "operator", "_operator", "types", "numpy"]
)


def is_library_object(value: object) -> bool:
    """Return whether `value` is one of `LIBRARY_PACKAGES`, or a callable from one of them."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in LIBRARY_PACKAGES
    package = str(getattr(value, "__module__", None)).partition(".")[0]
    return callable(value) and package in LIBRARY_PACKAGES


def is_package_function(value: object) -> bool:
    """Return whether `value` is a Python function that hebbkit defines."""
    return isinstance(value, FunctionType) and str(value.__module__).startswith("hebbkit.")


def iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of every function nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_code_objects(constant)


def list_names(function: FunctionType) -> tuple[str, ...]:
    """Return every global and attribute name in the function's code."""
    return tuple(name for code in iter_code_objects(function.__code__) for name in code.co_names)


def get_module_members(module: ModuleType, names: tuple[str, ...]) -> dict[str, object]:
    """Return the attributes of `module` that are among `names`."""
    return {name: getattr(module, name) for name in names if name in vars(module)}


def get_references(function: FunctionType) -> dict[str, object]:
    """Return the built-ins, globals and closure variables that the function may use, by name."""
    names, namespace = list_names(function), function.__globals__
    references = get_module_members(builtins, names)
    for name in filter(namespace.__contains__, names):
        value = namespace[name]
        # Unlike `LazyImportType.resolve`, evaluating the name also rebinds the global.
        references[name] = eval(name, namespace) if isinstance(value, LazyImportType) else value
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        references[name] = cell.cell_contents
    return references


def list_called_functions(function: FunctionType) -> list[FunctionType]:
    """Return `function`, followed by the Python functions that it may call, transitively."""
    functions = [function]
    for caller in functions:
        values = list(get_references(caller).values())
        for value in values:
            if is_library_object(value):
                continue
            if isinstance(value, ModuleType):
                members = get_module_members(value, list_names(caller)).values()
                values += [member for member in members if all(member is not v for v in values)]
            helper = getattr(value, "py_func", value)
            if isinstance(helper, FunctionType) and helper not in functions:
                functions.append(helper)
    return functions


def copy_function(function: FunctionType, references: Mapping[str, object]) -> FunctionType:
    """Return a copy of `function` that sees `references`, in a form that Numba can call.

    Numba ignores the defaults of keyword-only parameters, so those parameters become positional.

    Raises:
        TypeError: A required keyword-only parameter follows a parameter with a default.
    """
    code, keyword_defaults = function.__code__, function.__kwdefaults__ or {}
    parameter_count = code.co_argcount + code.co_kwonlyargcount
    defaults = list(function.__defaults__ or ())
    for name in code.co_varnames[code.co_argcount : parameter_count]:
        if name in keyword_defaults:
            defaults.append(keyword_defaults[name])
        elif defaults:
            raise TypeError(f"the parameter {name} of {function.__name__} needs a default")
    return FunctionType(
        code.replace(co_argcount=parameter_count, co_kwonlyargcount=0),
        {**references, "__name__": __name__},
        function.__name__,
        tuple(defaults),
        tuple(CellType(references[name]) for name in code.co_freevars),
    )


def locate_name(function: FunctionType, name: str) -> str:
    """Return the file and line of the first use of `name`, as a traceback spells them."""
    code = function.__code__
    uses = (item for item in dis.get_instructions(code) if item.argval == name)
    line_number = next((use.line_number for use in uses), code.co_firstlineno)
    return f'File "{code.co_filename}", line {line_number}'


def make_rule_error(
    function: FunctionType, label: str, problem: str, line_number: int | None = None
) -> RuleError:
    """Return an error that quotes a line of `function`, by default its last."""
    code = function.__code__
    line_number = line_number or max(number or 0 for _, _, number in code.co_lines())
    source = linecache.getline(code.co_filename, line_number).strip()
    location = f"{code.co_filename}, line {line_number}" + (f": {source}" if source else "")
    return RuleError(f"{label} {problem} ({location})")
