"""The names that programs and people give to parameters. A new layout is a few lines here.

Names are matched as keys: lower case, with no spaces or punctuation.
"""

import re
from dataclasses import dataclass

from app.bankfiles.cells import key, words
from app.engine.item import Model

Role = tuple[str, int | None]
"""What a column holds, and its number in a series: ("slope", 2) for `a2`."""

# role: (its names when it stands alone, its names before a number)
_SPELLINGS = {
    "slope": ("a|slope|discrimination|discrim|disc|dscrmn|alpha|alphaj|α", "a|slope|alpha|α|"
              "discrimination|disc"),
    "difficulty": ("b|difficulty|diff|dffclt|location|threshold|beta|delta|measure|β", ""),
    "threshold": ("", "b|cb|threshold|thresh|step|difficulty|beta|betaj|delta|deltaj|extrmt|β"),
    "intercept": ("intercept", "intercept"),
    "d": ("d", "d"),
    "lower": ("c|g|guess|guessing|gussng|pseudoguessing|lower|lowerasymptote|asymptote", ""),
    "upper": ("u|upper|upperasymptote|inattention", ""),
    "category score": ("", "ak"),
    "par": ("", "par"),
    "categories": ("ncat|cats|ncats|categories|ncategories", ""),
    "model": ("model|irtmodel", ""),
    "scale": ("scale|scaling|scalingconstant|scalingfactor|scaleconstant", ""),
    "content": ("content", ""),
    "id_json": ("idjson", ""),
    "content_json": ("contentjson", ""),
    "attributes_json": ("attributesjson", ""),
}  # fmt: skip
_AROUND = "(?:item|irt)?(?:param|parameter|par)?(?:{})(?:param|parameter|par|est|estimate|value)?"
_PATTERNS = [
    (role, re.compile(_AROUND.format(names)))
    for role, (alone, series) in _SPELLINGS.items()
    for names in (alone, series and f"(?:{series})([0-9]{{1,2}})")
    if names
]

# The first that a file has is its id. "" is a column of row names.
ID_NAMES = ("id", "itemid", "itemcode", "identifier", "item", "itemname", "", "name", "itemlabel")
ID_NAMES_OF_LAST_RESORT = ("label", "code", "itemnumber", "itemno", "row", "rowname", "rownames")

# Only the `columns` option gives these roles, since programs disagree about their signs.
MAPPED_SERIES = re.compile(r"(offset|shift)([0-9]{1,2})")
SERIES = {
    "slopes": "slope",
    "thresholds": "threshold",
    "steps": "threshold",
    "intercepts": "intercept",
    "offsets": "offset",
    "shifts": "shift",
}

_PARAMETER_WORD = re.compile(
    r"[abcg]|guess\w*|asymp\w*|slip\w*|lambdaj?|bj|(?:[abcdt]|tau|step|thr|thres|cat)[0-9]+|"
    r"tau|step|threshold"
)
_ERROR_WORD = re.compile(r"se|sd|s|err|error|stderr|std|var|ci|p|fit")


@dataclass(frozen=True)
class Layout:
    """A program's header, where it settles something that the numbers cannot."""

    name: str
    has: frozenset[str]
    lacks: frozenset[str] = frozenset()
    scale: float | None = None
    model: Model | None = None


LAYOUTS = (
    Layout("TestDesign", frozenset({"model", "par1"}), frozenset({"cats"}), scale=1),
    Layout("PROMIS", frozenset({"a", "cb1"}), scale=1, model="graded"),
    Layout("mirt", frozenset({"g", "u"}), frozenset({"c"}), scale=1),
    Layout("catR", frozenset({"alphaj", "betaj1"}), model="graded"),
    Layout("catR", frozenset({"deltaj1"}), model="gpcm"),
)


@dataclass(frozen=True)
class NamedModel:
    model: Model
    pars: tuple[str, ...]
    """What PAR1, PAR2 and so on hold. Thresholds take all the rest."""
    needs_slope: bool = True
    guesses: bool | None = None


_ABC = ("slope", "difficulty", "lower")
_STEPS = ("slope", "threshold")
MODELS = {
    name: model
    for names, model in {
        "dichotomous drm": NamedModel("dichotomous", _ABC),
        "rasch": NamedModel("gpcm", ("threshold",), needs_slope=False),
        "1pl": NamedModel("dichotomous", ("difficulty",), needs_slope=False, guesses=False),
        "1plm": NamedModel("dichotomous", _ABC, needs_slope=False, guesses=False),
        "2pl 2plm m2pl": NamedModel("dichotomous", _ABC, guesses=False),
        "3pl 3plm m3pl": NamedModel("dichotomous", _ABC, guesses=True),
        "4pl 4plm": NamedModel("dichotomous", (*_ABC, "upper"), guesses=True),
        "graded gr grm mgrm gradedresponse": NamedModel("graded", _STEPS),
        "gpcm gpc mgpcm generalizedpartialcredit": NamedModel("gpcm", _STEPS),
        "pc pcm partialcredit": NamedModel("gpcm", ("threshold",), needs_slope=False),
    }.items()
    for name in names.split()
}


def role_of(name: str) -> Role | None:
    """`Slope (a)` is known by its first word, as long as the brackets agree."""
    if (both := re.fullmatch(r"([^()]+)\(([^()]+)\)", name)) and (role := role_of(both[1])):
        other = role_of(both[2])
        if key(both[2]) in ("logit", "logits") and role[0] != "lower":
            return role
        return role if other and other[0] in (role[0], "d") else None
    name = key(name)
    for kind, pattern in _PATTERNS:
        if match := pattern.fullmatch(name):
            return kind, int(match[1]) if pattern.groups else None
    return None


def sounds_like_a_parameter(name: str) -> bool:
    """Such as `NU_PARAM_C` or `tau2`, but not their standard errors."""
    parts = words(name)
    return any(map(_PARAMETER_WORD.fullmatch, parts)) and not any(map(_ERROR_WORD.fullmatch, parts))


def layout_of(header: list[str]) -> Layout | None:
    keys = set(map(key, header))
    return next((x for x in LAYOUTS if x.has <= keys and not x.lacks & keys), None)
