import importlib
import io
import pkgutil

import pytest
from openapi_python_client import generate
from openapi_python_client.config import Config, ConfigFile, MetaType

from tests.support.api import SAMPLE_BANK, by_position, item_ids


@pytest.fixture
def generated(service, tmp_path, monkeypatch):
    """Imports a module of a client that was made from the served document, with no warning."""
    document = tmp_path / "openapi.json"
    document.write_bytes(service.client.get("/openapi.json").content)
    config = Config.from_sources(
        ConfigFile(post_hooks=[]), MetaType.NONE, document, "utf-8", False, tmp_path / "generated"
    )
    assert [(error.header, error.detail) for error in generate(config=config)] == []
    monkeypatch.syspath_prepend(tmp_path)
    for module in pkgutil.walk_packages(
        importlib.import_module("generated").__path__, "generated."
    ):
        importlib.import_module(module.name)
    return lambda module: importlib.import_module(f"generated.{module}")


def test_a_generated_client_runs_a_whole_test(service, generated):
    models, url = generated("models"), str(service.client.base_url)
    client = generated("client").AuthenticatedClient(
        url, service.key, raise_on_unexpected_status=True, httpx_args={"trust_env": False}
    )

    def call(operation, *path, **options):
        return generated(f"api.{operation}").sync(*path, client=client, **options)

    with client:
        file = generated("types").File(io.BytesIO(SAMPLE_BANK.read_bytes()), "sample.csv")
        bank = call("banks.upload_bank", body=models.BankUpload(file=file, scale=1.7))
        new_test = models.NewTest("generated", bank.id, models.Design(length=10), seed=1)
        test = call("tests.create_test", body=new_test)
        step = call("sessions.start_session", body=models.NewSession(test.id), idempotency_key="a")
        while step.item:
            answer = models.Answer(step.item.id, step.item.position % 2)
            step = call("sessions.answer_item", step.id, body=answer)
        session = call("sessions.get_session", step.id)
        exposure = call("reports.get_exposure", test.id)
        problem = call("sessions.answer_item", step.id, body=models.Answer("nonsense", 1))

    by_hand = service.take(service.test(bank.id, seed=1, length=10), by_position)
    assert (step.status, step.result.complete, exposure.sessions_ended) == ("completed", True, 1)
    assert [response.item_id for response in session.responses] == item_ids(by_hand)
    assert step.estimate.theta == by_hand["estimate"]["theta"]
    assert (type(problem), problem.status) == (models.Problem, 409)
