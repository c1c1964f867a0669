"""How typed fields are written to an event, and read from one.

A field whose default is None or UNSET is left out while it has that value. Every other field is
always written. On reading, a field that is missing or of the wrong type has its default, or else
the empty value of its type.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

import msgspec
from msgspec import NODEFAULT, UNSET, Struct, UnsetType

from korg.errors import KorgError
from korg.history.events.actors import Actor
from korg.ledger import values
from korg.ledger.blobs import ValueReader
from korg.ledger.canonical import Json
from korg.ledger.events import NO_SESSION, Draft, Event
from korg.workspace.trees import Change, Snapshot

if TYPE_CHECKING:
    from korg.ledger.ledger import Ledger

# The seq of an event. Like a snapshot, it has no empty value, so a body that lacks one is unknown.
Seq = Annotated[int, "seq"]

AnyFields = TypeVar("AnyFields", bound="Fields")
_Read = Callable[[Any, ValueReader], Any]

NO_BLOBS = ValueReader(None, exact=False)
BODY_TYPES: dict[str, type["Body"]] = {}

_ENVELOPE_KEYS = ("event_type", "timestamp", "payload_refs", "redacted")
_EMPTY: dict[Any, Any] = {str: "", Actor: "", int: 0, bool: False, list: [], dict: {}}


class Fields(Struct, frozen=True, dict=True, eq=False):
    """A typed JSON object. One read from an event decodes each field when it is first used."""

    @classmethod
    def like(cls, value: object) -> Self:
        """A typed view of a dict, a dataclass or a Struct. Writing it keeps every member."""
        return read_fields(cls, values.encode(msgspec.to_builtins(value)), NO_BLOBS)

    def fields(self) -> Json:
        """As JSON, under the stored names. One that was read keeps its undeclared members too."""
        if source := self.__dict__.get("_source"):
            members, reader = source
            return {key: reader.whole(item) for key, item in members.items()}
        return {
            field.key: as_json(value)
            for name, field in _layout(type(self)).items()
            if (value := getattr(self, name)) is not field.omitted
        }

    def replace(self, **changed: Any) -> Self:
        """A copy of the declared fields, with some of them changed."""
        kept = {name: getattr(self, name) for name in self.__struct_fields__ if name not in changed}
        return type(self)(**kept, **changed)

    def read_as(self, kind: type[AnyFields]) -> AnyFields:
        """The same object through another class."""
        members, reader = self._stored()
        return _view(kind, members, reader)

    def convert(self, kind: Any) -> Any:
        """All its members as the caller's own Struct or dataclass. Raises if they do not fit."""
        return msgspec.convert(self.fields(), kind)

    def _stored(self) -> tuple[Mapping[str, Any], ValueReader]:
        return self.__dict__.get("_source") or (values.encode_members(self.fields(), 0), NO_BLOBS)

    def _member_as(self, name: str, kind: type[AnyFields]) -> AnyFields:
        members, reader = self._stored()
        value = reader.top(members.get(_layout(type(self))[name].key))
        return _view(kind, value if type(value) is dict else {}, reader)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.fields() == self.fields()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({dict(self._stored()[0])})"

    # Hidden from mypy, which would otherwise accept any misspelt field.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            field = _layout(type(self)).get(name)
            if field is None:
                raise AttributeError(f"{type(self).__name__} has no field {name}")
            members, reader = self.__dict__["_source"]
            value = field.value_in(members, reader)
            field.slot.__set__(self, value)
            return value


class Body(Fields, frozen=True):
    """The fields of one type of event. The class is named as the `event_type`, which is `TYPE`."""

    TYPE: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.TYPE = cls.__name__

    @property
    def event(self) -> Event:
        """The event that this was read from."""
        event: Event = self.__dict__["_event"]
        return event

    def fields(self) -> Json:
        return {key: item for key, item in super().fields().items() if key not in _ENVELOPE_KEYS}

    def to_draft(self, session: str = NO_SESSION, parent: int | None = None, **more: Any) -> Draft:
        """What `Ledger.append` takes. `more` are the draft's other fields."""
        return Draft(self.TYPE, self.fields(), session, parent, **more)

    @classmethod
    def of(cls, event: Event, ledger: "Ledger | None") -> Self:
        """For code that acts on an event of this type. A field whose blob is gone raises."""
        if event.type == cls.TYPE:
            with suppress(ValueError):
                return read_event(cls, event, ledger, exact=True)
        raise KorgError(f"Event {event.seq} is not a valid {cls.TYPE}.", "Run `korg verify`.")

    @classmethod
    def find(cls, ledger: "Ledger", **query: Any) -> Iterator[Self]:
        """`ledger.find` for this type of event, each read as by `of`."""
        return (cls.of(event, ledger) for event in ledger.find(type=cls.TYPE, **query))

    @classmethod
    def last(cls, ledger: "Ledger", **query: Any) -> Self | None:
        return next(cls.find(ledger, newest_first=True, **query), None)


AnyBody = TypeVar("AnyBody", bound=Body)


def read_event(kind: type[AnyBody], event: Event, ledger: "Ledger | None", exact: bool) -> AnyBody:
    """Raises `ValueError` if a field that has no empty value is missing."""
    body = _view(kind, event.members, ValueReader(None if ledger is None else ledger.blobs, exact))
    body.__dict__["_event"] = event
    return body


def read_fields(kind: type[AnyFields], stored: Any, reader: ValueReader) -> AnyFields:
    return _view(kind, _checked(dict, stored, reader), reader)


def as_json(value: Any) -> Any:
    """`value` as plain JSON, wherever it holds typed values."""
    if type(value) in (str, int, bool):
        return value
    if isinstance(value, Body):
        return {"type": value.TYPE, "fields": value.fields()}
    if isinstance(value, Fields):
        return value.fields()
    if isinstance(value, Snapshot | Change):
        return {name: getattr(value, name) for name in value.__match_args__}
    if isinstance(value, Actor):
        return value.value
    # Plain JSON, such as a tool's arguments, is not walked: it may be large or too deep to store.
    if type(value) is list and value and isinstance(value[0], Fields | Change):
        return [as_json(item) for item in value]
    if type(value) is dict and isinstance(next(iter(value.values()), None), Fields):
        return {key: as_json(item) for key, item in value.items()}
    return value


class _Field(NamedTuple):
    key: str
    read: _Read
    default: Any
    # Stands in for a missing value if there is no default. None fails most types.
    empty: Any
    omitted: Any
    slot: Any

    def value_in(self, members: Mapping[str, Any], reader: ValueReader) -> Any:
        if self.key in members:
            try:
                return self.read(members[self.key], reader)
            except (ValueError, RecursionError):
                pass
        return self.read(self.empty, reader) if self.default is NODEFAULT else self.default


@cache
def _layout(kind: type[Fields]) -> dict[str, _Field]:
    layout = {}
    for field in msgspec.structs.fields(kind):
        shape = get_origin(field.type) or field.type
        is_object = isinstance(shape, type) and issubclass(shape, Fields)
        layout[field.name] = _Field(
            field.encode_name,
            _reader_for(field.type),
            UNSET if UnsetType in get_args(field.type) else field.default,
            {} if is_object else "" if shape is Literal else _EMPTY.get(shape),
            None if field.default is None else UNSET,
            getattr(kind, field.name),
        )
    return layout


@cache
def _maker(kind: type[Fields]) -> tuple[Callable[[], Any], list[Any], list[str]]:
    """How to make a blank instance, what empties its slots, and the fields it cannot do without."""
    layout, essential = _layout(kind), []
    for name, field in layout.items():
        try:
            field.value_in({}, NO_BLOBS)
        except ValueError:
            essential.append(name)
    blank = kind(**dict.fromkeys(layout))
    return blank.__copy__, [field.slot.__delete__ for field in layout.values()], essential  # type: ignore[attr-defined]


def _view(kind: type[AnyFields], members: Mapping[str, Any], reader: ValueReader) -> AnyFields:
    """Python calls `__getattr__` for a slot that is empty, and that decodes the field."""
    blank, emptiers, essential = _maker(kind)
    view: AnyFields = blank()
    for empty in emptiers:
        empty(view)
    view.__dict__["_source"] = members, reader
    for name in essential:
        getattr(view, name)
    return view


def _reader_for(kind: Any) -> _Read:
    """A function from a stored value to one of that type. It raises `ValueError` for another."""
    shape, inner = get_origin(kind) or kind, get_args(kind)
    if shape is Any:
        return lambda stored, reader: reader.whole(stored)
    if shape is Actor:
        return lambda stored, reader: Actor(_checked(str, stored, reader))
    if shape in (str, Literal, Annotated, int, bool):
        return partial(_checked, {Literal: str, Annotated: int}.get(shape, shape))
    if shape in (Union, UnionType):
        first, nullable = _reader_for(inner[0]), NoneType in inner
        return lambda stored, reader: None if stored is None and nullable else first(stored, reader)
    if shape is list:
        return partial(_list, _reader_for(inner[0]))
    if shape is dict:
        return partial(_dict, _reader_for(inner[1]))
    if shape in (Snapshot, Change):
        parts = [(name, _reader_for(part)) for name, part in shape.__annotations__.items()]
        return partial(_dataclass, shape, parts)
    return partial(_nested_body if issubclass(shape, Body) else read_fields, shape)


def _checked(kind: type, stored: Any, reader: ValueReader) -> Any:
    value = reader.top(stored) if type(stored) is dict else stored
    if type(value) is not kind:
        raise ValueError(f"not a {kind.__name__}")
    return value


def _list(read_item: _Read, stored: Any, reader: ValueReader) -> list[Any]:
    """Items of the wrong type are left out."""
    items = []
    for item in _checked(list, stored, reader):
        try:
            items.append(read_item(item, reader))
        except ValueError:
            continue
    return items


def _dict(read_item: _Read, stored: Any, reader: ValueReader) -> Json:
    return {key: read_item(item, reader) for key, item in _checked(dict, stored, reader).items()}


def _dataclass(kind: Any, parts: list[tuple[str, _Read]], stored: Any, reader: ValueReader) -> Any:
    members = _checked(dict, stored, reader)
    return kind(*[read_part(members.get(name), reader) for name, read_part in parts])


def _nested_body(base: type[Body], stored: Any, reader: ValueReader) -> Body:
    members = _checked(dict, stored, reader)
    kind = BODY_TYPES.get(_checked(str, members.get("type"), reader))
    if kind is None or not issubclass(kind, base):
        raise ValueError(f"not a {base.TYPE}")
    return read_fields(kind, members.get("fields"), reader)
