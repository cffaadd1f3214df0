"""The exposure report of one test."""

from collections.abc import Iterator
from dataclasses import fields
from operator import attrgetter

from sqlalchemy import select

from app.db.database import Database
from app.db.tables import tests
from app.designs.stored import open_test
from app.designs.strata import placed_items
from app.engine.adaptive_test import AdaptiveTest
from app.engine.exposure import Exposure, ExposureSummary
from app.engine.strata import cells
from app.errors import NotFound
from app.reports.schemas import ExposureQuery, ExposureReport, ItemExposure, StratumExposure
from app.sessions.ledger import Ledger
from app.spreadsheet import csv_text


def exposure_report(database: Database, test_id: str, query: ExposureQuery) -> ExposureReport:
    stored = open_test(database, test_id)
    with database.read() as connection:
        state = select(tests.c.revision, tests.c.window_number).where(tests.c.id == test_id)
        revision, latest = connection.execute(state).one()
        if (window := query.window or latest) > latest:
            raise NotFound(f"The test has no window {window}; its latest is {latest}.")
        test = stored.with_strata(connection)
        ledger = Ledger(test_id, window, test)
        ledger.catch_up(connection, revision)
        exposure = ledger.exposure
        exposure.withdrawn = stored.withdrawn(connection)

    r_max = test.design.exposure.r_max
    served = exposure.served[: len(test.bank)]
    items = _filtered(_items(test, exposure), query)
    return ExposureReport(
        test_id=test_id,
        window=window,
        sessions_started=exposure.sessions_started,
        sessions_ended=exposure.sessions_ended,
        r_max=r_max,
        **vars(ExposureSummary.of(served, exposure.sessions_started, r_max)),
        relaxations=exposure.relaxations,
        relaxations_by_rule=dict(exposure.relaxations_by_rule),
        strata=_strata(test, exposure),
        items=items[query.offset :][: query.limit],
        total=len(items),
    )


def as_csv(report: ExposureReport, table: str) -> Iterator[str]:
    kind, rows = (
        (StratumExposure, report.strata) if table == "strata" else (ItemExposure, report.items)
    )
    header = [field.name for field in fields(kind)]
    return csv_text(header, map(attrgetter(*header), rows))


def _items(test: AdaptiveTest, exposure: Exposure) -> list[ItemExposure]:
    rates = exposure.served / max(exposure.sessions_started, 1)
    columns = (exposure.served, exposure.administered, rates, exposure.k, exposure.withdrawn)
    counts = zip(*(column[: len(test.bank)].tolist() for column in columns), strict=True)
    return [
        ItemExposure(place.id, place.stratum, place.substratum, *row)
        for place, row in zip(placed_items(test), counts, strict=True)
    ]


def _filtered(items: list[ItemExposure], query: ExposureQuery) -> list[ItemExposure]:
    kept = [
        item
        for item in items
        if query.min_rate <= item.exposure_rate <= query.max_rate
        and query.stratum in (None, item.stratum)
        and query.substratum in (None, item.substratum)
    ]
    if query.sort:
        kept.sort(key=attrgetter(query.sort.lstrip("-")), reverse=query.sort.startswith("-"))
    return kept


def _strata(test: AdaptiveTest, exposure: Exposure) -> list[StratumExposure]:
    rows = []
    for stratum, substratum in cells(test.design.selection.strata, test.bank.dimensions):
        if (members := test.strata.members(stratum, substratum)).size:
            served = exposure.served[members]
            rates = served / max(exposure.sessions_started, 1)
            rows.append(
                StratumExposure(
                    stratum=stratum,
                    substratum=substratum or None,
                    item_count=len(members),
                    served=int(served.sum()),
                    mean_exposure_rate=float(rates.mean()),
                    max_exposure_rate=float(rates.max()),
                    unused_share=float((served == 0).mean()),
                    min_k=float(exposure.k[members].min()),
                )
            )
    return rows
