import pytest

from tests.support.api import ladder, refusal

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("id_", ["nope", "%00", "é", "x" * 3000, "test_" + "0" * 16])
def test_an_unknown_id_is_a_404_that_names_its_kind(api, id_):
    for path, kind in [
        (f"/banks/{id_}/items", "bank"),
        (f"/tests/{id_}/exposure", "test"),
        (f"/sessions/{id_}/next-item", "session"),
        (f"/sessions/session_{'0' * 36}/next-item", "session"),
        (f"/sessions/session_{'0' * 36}", "session"),
    ]:
        assert f"no {kind} with the id" in refusal(api.request("GET", path), 404)


def test_an_unknown_id_in_a_body_is_a_404_too(quick_api):
    test = {"name": "test", "bank_id": "nope", "design": {"length": 1}}
    assert "no bank" in refusal(quick_api.request("POST", "/tests", json=test), 404)
    assert "no test" in refusal(quick_api.request("POST", "/sessions", json={"test_id": "x"}), 404)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ('"prior": {"mean": [NaN]}', "prior.mean[0]"),
        ('"prior": {"mean": [1e999]}', "prior.mean[0]"),
        ('"prior": {"mean": [0, 0]}', "the bank has 1"),
        ('"prior": {"covariance": [[-1]]}', "positive definite"),
        ('"examinee": "p1"', "examinee: unknown field"),
        ('"examinee_id": 7', "examinee_id"),
        ('"examinee_id": "a\\u0000"', "control characters"),
        ('"examinee_id": "\\ud800"', "JSON"),
        ('"exclude": ["nope"]', "nope"),
        ('"extra_time_seconds": -1', "extra_time_seconds"),
        ("", "JSON"),
    ],
)
def test_a_bad_start_is_named_and_counts_nothing(quick_api, fields, cause):
    test_id = quick_api.test(quick_api.bank(ladder(20)), length=4)
    body = f'{{"test_id": "{test_id}", {fields}}}'
    assert cause in refusal(quick_api.request("POST", "/sessions", content=body), 422)
    assert quick_api.exposure(test_id)["sessions_started"] == 0


@pytest.mark.parametrize("score", ["NaN", "Infinity", "true", '"1"', "null", "1e300"])
def test_a_score_that_is_no_category_changes_nothing(quick_api, score):
    step = quick_api.start(quick_api.test(quick_api.bank(ladder(20)), length=4))
    path = f"/sessions/{step['id']}/next-item"
    body = f'{{"item_id": "{step["item"]["id"]}", "score": {score}}}'
    assert "score" in refusal(quick_api.request("POST", path, content=body), 422)
    assert quick_api.get(path) == step


@pytest.mark.parametrize("path", ["/keys", "/tests", "/banks", "/sessions"])
@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"name": ', b"\xff\xfe\xfd", b"[" * 20_000, b'{"\\ud800": 1}', b"9" * 5000],
    ids=lambda body: repr(body[:12]),
)
def test_a_malformed_body_is_refused(quick_api, path, body):
    assert refusal(quick_api.request("POST", path, content=body, headers=JSON), 422)


def test_json_sent_without_its_content_type_is_told_so(quick_api):
    response = quick_api.request("POST", "/keys", content='{"name": "x", "role": "admin"}')
    assert "Content-Type: application/json" in refusal(response, 422)


@pytest.mark.parametrize("path", ["/keys", "/sessions"])
def test_an_oversized_body_is_refused_whether_or_not_it_states_its_length(quick_api, path):
    chunks = [b" " * 2**16] * 17
    for body in (b"".join(chunks), iter(chunks)):
        response = quick_api.request("POST", path, content=body, headers=JSON)
        assert "limit of 1 MB" in refusal(response, 413)


@pytest.mark.parametrize("query", ["limit=1001", "limit=x", "offset=-1", "limt=5", "name=%00"])
def test_a_bad_query_is_named(quick_api, query):
    assert query.split("=")[0] in refusal(quick_api.request("GET", f"/banks?{query}"), 422)


def test_an_unknown_route_or_method_is_a_problem_document_too(quick_api):
    assert "/docs" in refusal(quick_api.request("GET", "/nowhere"), 404)
    assert "/docs" in refusal(quick_api.request("PATCH", "/banks"), 405)
