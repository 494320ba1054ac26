"""Derive a pyspark.ml stage's Params, keywords, getters and setters from its Options class.

The underscored methods of `Params` are how PySpark has every subclass declare and set its
parameters, and they are called here alone.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, ParamSpec, TypeVar

from pyspark.ml.param import Param, Params

from clustering_spark.errors import InputError, suggest
from clustering_spark.stages.declare import Declaration, Options, declarations

Declared = TypeVar("Declared", bound=Options)
S = TypeVar("S", bound="Stage[Any]")
Keywords = ParamSpec("Keywords")


class Stage(Params, Generic[Declared]):
    """Subclass it as `class X(Stage[XOptions], options=XOptions)`.

    In the subclass's docstring, the word "parameters" in braces becomes the list of them.
    """

    _options_class: ClassVar[type[Any]]

    def __init_subclass__(cls, options: type[Options] | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if options is None:
            return
        cls._options_class = options
        for name, declared in declarations(options).items():
            setattr(cls, name, Param(Params._dummy(), name, declared.help, declared.check))
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", _getter(declared))
            setattr(cls, f"set{title}", _setter(declared))
        if cls.__doc__:
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace(
                "{parameters}", _documented(options)
            )

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._setDefault(**{n: d.default for n, d in declarations(self._options_class).items()})
        self.setParams(**values)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def setParams(self: S, **values: Any) -> S:
        """Set parameters by keyword. None puts the default back."""
        known = declarations(self._options_class)
        for name, value in values.items():
            if name not in known:
                hint = suggest(name, known) or f" It has {', '.join(known)}."
                raise InputError(f'{type(self).__name__} has no parameter "{name}".{hint}')
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self

    @property
    def options(self) -> Declared:
        """The current values as a plain, picklable object."""
        values = {param.name: value for param, value in self.extractParamMap().items()}
        return self._options_class(**{n: v for n, v in values.items() if v is not None})

    def _adopt(self: S, source: "Stage[Any]") -> S:
        """Take the uid and parameters of `source`, so that its Param objects work here too."""
        self._resetUid(source.uid)
        source._copyValues(self)
        return self

    def _param_values(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """By name, the values that were set, and the defaults."""
        given = {param.name: value for param, value in self._paramMap.items()}
        return given, {param.name: value for param, value in self._defaultParamMap.items()}

    def _become(self: S, uid: str, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> S:
        self._resetUid(uid)
        self._setDefault(**defaults)
        return self.setParams(**given)


def keywords(options: Callable[Keywords, Any]) -> Callable[Concatenate[Any, Keywords], None]:
    """An `__init__` whose keywords editors, mypy and `help` take from the Options class."""

    def __init__(self: Any, /, *args: Any, **values: Any) -> None:
        if args:
            raise TypeError(f"{type(self).__name__} takes its parameters by keyword only.")
        Stage.__init__(self, **values)

    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = [receiver, *inspect.signature(options).parameters.values()]
    __init__.__dict__["__signature__"] = inspect.Signature(parameters)
    return __init__


def _getter(declared: Declaration) -> Callable[[Params], Any]:
    def get(self: Params) -> Any:
        return self.getOrDefault(declared.name)

    get.__doc__ = declared.help
    return get


def _setter(declared: Declaration) -> Callable[[S, Any], S]:
    def set_to(self: S, value: Any) -> S:
        return self.setParams(**{declared.name: value})

    set_to.__doc__ = declared.help
    return set_to


def _documented(options: type[Options]) -> str:
    lines = ["Parameters", "----------"]
    for name, declared in declarations(options).items():
        lines.append(f"{name} : {declared.expected}, default={declared.default!r}")
        lines.append(textwrap.indent(textwrap.fill(declared.help, 84), "    "))
    return "\n".join(lines)
