"""Decides what each column of a bank's table holds, and asks where the table leaves it open."""

import re
from collections import Counter
from dataclasses import dataclass

from app.bankfiles.cells import NO_NUMBER, is_content, key, numbers_among
from app.bankfiles.ids import guess_id_column
from app.bankfiles.layouts import (
    ID_NAMES,
    ID_NAMES_OF_LAST_RESORT,
    MAPPED_SERIES,
    SERIES,
    Role,
    role_of,
    sounds_like_a_parameter,
)
from app.bankfiles.options import OptionNeeded, pairs_text
from app.bankfiles.table import Table
from app.bankfiles.wording import listed, quoted
from app.engine.item import MAX_DIMENSIONS
from app.errors import Invalid, TooLarge

ATTRIBUTE: Role = ("attribute", None)
IGNORED: Role = ("ignore", None)
LOCATIONS = ("difficulty", "threshold", "intercept", "par")
PARAMETERS = (*LOCATIONS, "slope", "lower", "upper", "offset", "shift", "category score")

_USUAL_SCALES = (1.0, 1.7, 1.701, 1.702)
_EXAMPLE = "id=ITEM,a=SLOPE,b=DIFFICULTY,c=GUESS (a column's number also serves)"
_DESCRIPTIONS = {
    "lower": "lower asymptote",
    "upper": "upper asymptote",
    "threshold": "threshold or step",
    "offset": "offset (taken from the difficulty)",
    "shift": "shift (added to the difficulty)",
    "par": "the model's parameter",
    "categories": "number of categories",
    "ignore": "ignored",
    "id_json": "id, as JSON",
    "content_json": "content, as JSON",
    "attributes_json": "attributes, as JSON",
}


@dataclass(frozen=True)
class ColumnReading:
    name: str
    read_as: str


@dataclass(frozen=True)
class Columns:
    roles: list[Role]

    def of(self, kind: str) -> list[int]:
        """The columns of one kind, in the order of their series."""
        found = [k for k, role in enumerate(self.roles) if role[0] == kind]
        return sorted(found, key=lambda k: -1 if (n := self.roles[k][1]) is None else n)

    def one(self, kind: str) -> int | None:
        return next(iter(self.of(kind)), None)

    def readings(self, header: list[str]) -> list[ColumnReading]:
        return [
            ColumnReading(name, _DESCRIPTIONS.get(kind, kind) + ("" if n is None else f" {n}"))
            for name, (kind, n) in zip(header, self.roles, strict=True)
        ]


def assign_columns(table: Table, mapping: list[tuple[str, str]]) -> Columns:
    return _Assignment(table, mapping).settled()


def mapped_role(name: str) -> Role:
    if key(name) in ("id", "attribute", "ignore"):
        return key(name), None
    if match := MAPPED_SERIES.fullmatch(key(name)):
        return match[1], int(match[2])
    if role := role_of(name):
        return role
    raise Invalid(
        f"columns names the role {quoted(name)}, which is unknown. Write ROLE=COLUMN, with the "
        "roles id, a, a1, b, b1, intercept, intercept1, lower, upper, offset1, shift1, model, "
        f"scale, content, attribute and ignore, or {', '.join(SERIES)} for a numbered series."
    )


class _Assignment:
    def __init__(self, table: Table, mapping: list[tuple[str, str]]) -> None:
        self.table, self.mapping = table, mapping
        self.given = self._given()
        taken = set(self.given.values())
        known = [role_of(name) for name in table.header]
        self.roles = [
            self.given.get(k) or (role if role and role not in taken else ATTRIBUTE)
            for k, role in enumerate(known)
        ]
        self.columns = Columns(self.roles)

    def settled(self) -> Columns:
        self._demote_lookalikes()
        self._settle_d()
        self._settle_id()
        self._check_locations()
        self._check_repeats()
        self._check_series()
        self._check_leftovers()
        return self.columns

    def _given(self) -> dict[int, Role]:
        given: dict[int, Role] = {}
        for name, column in self.mapping:
            if kind := SERIES.get(key(name)):
                pattern = re.compile(re.escape(key(column)) + "([0-9]{1,2})")
                matches = enumerate(pattern.fullmatch(key(other)) for other in self.table.header)
                series = {k: (kind, int(match[1])) for k, match in matches if match}
                if not series:
                    raise Invalid(f"No columns are named {quoted(column)} and then a number.")
                given |= series
                continue
            role, index = mapped_role(name), self.table.find(column)
            if given.setdefault(index, role) != role:
                raise Invalid(f"columns gives {quoted(column)} two roles; keep one.")
        return given

    def _values(self, index: int) -> list[float]:
        return numbers_among(self.table.column(index))

    def _name(self, index: int) -> str:
        name = self.table.header[index]
        return name if name and self.table.header.count(name) == 1 else str(index + 1)

    def _ask(self, question: str, answers: list[list[tuple[str, str]]]) -> OptionNeeded:
        # An answer replaces what was said before about the same columns.
        def after(answer: list[tuple[str, str]]) -> str:
            columns = {column for _, column in answer}
            return pairs_text([pair for pair in self.mapping if pair[1] not in columns] + answer)

        choices = [after(answer) for answer in answers]
        return OptionNeeded(
            f"{question} Set columns to {' or '.join(choices)}.", "columns", choices
        )

    def _demote_lookalikes(self) -> None:
        for index, role in enumerate(list(self.roles)):
            if index not in self.given and role != ATTRIBUTE and self._is_lookalike(index, role):
                self.roles[index] = ATTRIBUTE

    def _is_lookalike(self, index: int, role: Role) -> bool:
        """`Difficulty` may hold easy and hard, `Scale` a subscale, and `A` to `D` the options."""
        kind, name, cells = role[0], self.table.header[index], self.table.column(index)
        if kind == "content":
            return not is_content(name, cells)
        if kind == "scale":
            return not (values := set(numbers_among(cells))) or not values <= set(_USUAL_SCALES)
        may_be_a_label = (
            (kind in ("difficulty", "categories") and len(key(name)) > 3)
            or (kind in PARAMETERS and self.roles.count(role) > 1)
            or (role == ("d", None) and bool(self.columns.of("difficulty")))
        )
        return may_be_a_label and not numbers_among(cells) and not NO_NUMBER.issuperset(cells)

    def _settle_d(self) -> None:
        """`d` is an intercept in mirt, the upper asymptote in catR, and as `D` the scale."""
        located = self.columns.of("difficulty") + self.columns.of("threshold")
        beside_b = [row for row in self.table.rows if any(row[k] not in NO_NUMBER for k in located)]
        for index in self.columns.of("d"):
            position, name = self.roles[index][1], self._name(index)
            values = self._values(index)
            clashes = any(row[index] not in NO_NUMBER for row in beside_b)
            fits_upper = (
                bool(values and self.columns.of("lower"))
                and not self.columns.of("upper")
                and all(0.5 < value <= 1 for value in values)
            )
            if position is not None and clashes:
                stem = name.rstrip("0123456789")
                raise self._ask(
                    f"Rows have both a difficulty and {quoted(name)}. Is step k the difficulty "
                    "minus that column (offsets, as in NAEP and PARSCALE) or plus it (shifts)?",
                    [[("offsets", stem)], [("shifts", stem)]],
                )
            if position is not None or not (clashes or fits_upper):
                self.roles[index] = ("intercept", position)
            elif clashes and set(values) <= set(_USUAL_SCALES[1:]):
                self.roles[index] = ("scale", None)
            elif clashes and fits_upper and self.table.header.count(name.swapcase()) == 0:
                self.roles[index] = ("upper", None)
            else:
                unused = [("attribute", self._name(k)) for k in located]
                answers = [[("upper", name)], [("intercept", name), *unused]]
                raise self._ask(
                    f"The column {quoted(name)} could be an upper asymptote or an intercept.",
                    answers + ([[("scale", name)]] if set(values) == {1} else []),
                )

    def _settle_id(self) -> None:
        free = [k for k in self.columns.of("attribute") if k not in self.given]
        if not self.columns.of("id") + self.columns.of("id_json"):
            index = guess_id_column(self.table, free, ID_NAMES, ID_NAMES_OF_LAST_RESORT)
            if index is not None:
                self.roles[index] = ("id", None)
        for index in self.columns.of("attribute"):
            if not self.table.header[index]:
                self.roles[index] = IGNORED

    def _check_locations(self) -> None:
        header = self.table.header
        if header[1:] == self.table.column(0):
            raise Invalid(
                "The file is a covariance or correlation matrix, not an item bank. Upload the "
                "item parameters, and give this matrix as the prior's covariance."
            )
        if not any(self.columns.of(kind) for kind in LOCATIONS):
            raise OptionNeeded(
                f"No difficulty, threshold or intercept was found among the columns "
                f"{listed(header)}. If this is an item bank, set columns to say which is which, "
                f"such as {_EXAMPLE}. Write intercept= in place of b= for an intercept.",
                "columns",
                [],
            )
        if self.columns.of("par") and not self.columns.of("model"):
            raise Invalid("PAR1, PAR2 and so on need a MODEL column that says what they hold.")

    def _check_repeats(self) -> None:
        counts = Counter(role for role in self.roles if role not in (ATTRIBUTE, IGNORED))
        for role in (role for role, count in counts.items() if count > 1):
            names = [self._name(k) for k, other in enumerate(self.roles) if other == role]
            raise self._ask(
                f"The columns {listed(names)} would each be read as the {role[0]}.",
                [[("ignore", other) for other in names if other != name] for name in names[:5]],
            )
        attributes = Counter(self.table.header[k] for k in self.columns.of("attribute"))
        if repeated := [name for name, count in attributes.items() if count > 1]:
            raise Invalid(f"Several columns are named {listed(repeated)}; rename them.")

    def _check_series(self) -> None:
        if (count := len(self.columns.of("slope"))) > MAX_DIMENSIONS:
            raise TooLarge(f"The bank has {count} dimensions; the limit is {MAX_DIMENSIONS}.")
        for kind in ("slope", "threshold", "intercept", "offset", "shift", "par"):
            series = self.columns.of(kind)
            numbers = [n for k in series if (n := self.roles[k][1]) is not None]
            first = 0 if kind == "intercept" and 0 in numbers else 1
            is_mixed = kind == "slope" and 0 < len(numbers) < len(series)
            if is_mixed or numbers != list(range(first, first + len(numbers))):
                names = listed([self.table.header[k] for k in series])
                raise Invalid(
                    f"The {kind} columns are {names}, but must be numbered from 1 with no gap. "
                    "Add the missing column, or set columns to attribute=NAME for a stray one."
                )

    def _check_leftovers(self) -> None:
        """A parameter that passed for an attribute would change every score without a word."""
        suspects = [
            index
            for index in self.columns.of("attribute")
            if index not in self.given
            and sounds_like_a_parameter(self.table.header[index])
            and not all(map(float.is_integer, self._values(index)))
        ]
        if not suspects:
            return
        names = [self._name(index) for index in suspects]
        answers = [[("attribute", name) for name in names]]
        stem = names[0].rstrip("0123456789")
        if stem != names[0] and self.columns.of("difficulty"):
            answers = [[("offsets", stem)], [("shifts", stem)], *answers]
        elif not self.columns.of("lower") and all(0 <= x < 1 for x in self._values(suspects[0])):
            answers.insert(0, [("lower", names[0])])
        raise self._ask(
            f"No role is known for {listed(names)}, which may hold item parameters. Offsets are "
            "taken from the difficulty, shifts are added to it, and attributes leave scores alone.",
            answers,
        )
