"""Settles what a table's numbers cannot say for themselves: the scale and the model."""

from app.bankfiles.cells import NO_NUMBER, key, numbers_among
from app.bankfiles.columns import Columns
from app.bankfiles.layouts import MODELS, Layout, NamedModel, layout_of
from app.bankfiles.options import OptionNeeded, ReadingOptions
from app.bankfiles.parameters import Conventions
from app.bankfiles.table import Table
from app.bankfiles.wording import listed, quoted


def settle_conventions(
    table: Table, columns: Columns, options: ReadingOptions, notes: list[str]
) -> Conventions:
    layout = layout_of(table.header)
    model = _given_model(options.model)
    if not any(columns.of(kind) for kind in ("slope", "par", "model")):
        _confirm_rasch(table, columns, model)
        notes.append("The file has no slopes, so each is 1 before scaling, as in the Rasch model.")
    if model and model.model == "dichotomous":
        model = None
    if layout and layout.model and model and model.model != layout.model:
        notes.append(f"Read as {model.model}, though {layout.name} means {layout.model} by this.")
    slopes = columns.of("slope")
    # Blanks in every row are a pattern of loadings; blanks in a few are values that were lost.
    is_pattern = len(slopes) > 1 and len(table.rows) > 1
    is_pattern = is_pattern and all(any(row[k] in NO_NUMBER for k in slopes) for row in table.rows)
    if is_pattern:
        notes.append("Every item leaves a slope blank, so blank slopes were read as 0.")
    scale = _scale(table, columns, options.scale, layout, notes)
    return Conventions(scale, model, layout.model if layout else None, is_pattern)


def _given_model(name: str | None) -> NamedModel | None:
    if name is None or key(name) in MODELS:
        return MODELS[key(name)] if name else None
    choices = ["graded", "gpcm", "rasch"]
    raise OptionNeeded(
        f"The model {quoted(name)} is unknown; set model to graded, gpcm or rasch.",
        "model",
        choices,
    )


def _confirm_rasch(table: Table, columns: Columns, model: NamedModel | None) -> None:
    if model and not model.needs_slope:
        return
    candidates = [
        table.header[index]
        for index in columns.of("attribute")
        if any(value > 0 and value % 1 for value in numbers_among(table.column(index)))
    ]
    if candidates or columns.of("lower"):
        raise OptionNeeded(
            "No column was recognised as the slope. Set columns to a=NAME if there is one"
            f"{f' (perhaps {listed(candidates)})' if candidates else ''}, or set model to rasch "
            "if every slope is 1.",
            "model",
            ["rasch"],
        )


def _scale(
    table: Table, columns: Columns, given: float | None, layout: Layout | None, notes: list[str]
) -> float | None:
    located = [k for kind in ("difficulty", "threshold", "par") for k in columns.of(kind)]
    has_difficulties = any(row[k] not in NO_NUMBER for k in located for row in table.rows)
    if columns.of("scale"):
        return given
    if not has_difficulties:
        if given not in (None, 1):
            notes.append(
                f"Slopes and intercepts were both multiplied by the scale, {given:g}. Leave scale "
                "out if they are in the logistic metric already, as mirt's are."
            )
        return given
    if layout and layout.scale:
        if given is None:
            notes.append(f"Read as a {layout.name} table, whose scale is {layout.scale:g}.")
        elif given != layout.scale:
            notes.append(f"Read at scale {given:g}, though {layout.name} uses {layout.scale:g}.")
        return given or layout.scale
    if given is None:
        raise OptionNeeded(
            "The file gives difficulties, but not the constant D in D·a(θ − b), which changes "
            "every score. Set scale to 1 for the logistic metric (mirt, catR, flexMIRT), or to "
            "1.7 or 1.702 for the normal metric (BILOG-MG's default, NAEP).",
            "scale",
            ["1", "1.7", "1.702"],
        )
    return given
