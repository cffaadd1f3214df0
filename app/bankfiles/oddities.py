"""Notes on values that real banks do have, but that a slip would also give."""

from collections.abc import Callable

from app.bankfiles.cells import key
from app.bankfiles.wording import counted, listed, quoted
from app.engine.bank import Bank
from app.engine.item import Item

_SEPARATE_SCALES = {"subtest", "subscale", "scale", "dimension", "factor", "sgarea"}


def _is_far_out(item: Item) -> bool:
    steps = len(item.intercepts) if item.model == "gpcm" else 1
    return max(map(abs, item.intercepts)) > 6 * steps * sum(map(abs, item.slopes))


_ODDITIES: dict[str, Callable[[Item], bool]] = {
    "a slope above 5": lambda item: max(item.slopes) > 5,
    "a negative slope": lambda item: min(item.slopes) < 0,
    "a difficulty beyond ±6": _is_far_out,
    "a lower asymptote above 0.5": lambda item: item.lower > 0.5,
}


def oddities(bank: Bank) -> list[str]:
    notes = []
    for oddity, has_it in _ODDITIES.items():
        if ids := [item.id for item in bank.items if has_it(item)]:
            notes.append(f"Kept {counted(len(ids), 'item')} with {oddity}: {listed(ids)}.")
    slopes = zip(*(item.slopes for item in bank.items), strict=True)
    if unmeasured := [k for k, column in enumerate(slopes, 1) if not any(column)]:
        notes.append(f"No item measures dimension {listed(unmeasured)}.")
    for name in bank.items[0].attributes if bank.dimensions == 1 else ():
        if key(name) in _SEPARATE_SCALES:
            values = {item.attributes.get(name): None for item in bank.items}
            if len(values) > 1:
                notes.append(
                    f"{quoted(name)} takes the values {listed(values)}, all read as one scale. If "
                    f"they were calibrated apart, set where to {name}=VALUE."
                )
    return notes
