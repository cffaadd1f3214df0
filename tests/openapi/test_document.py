import re

from app.main import create_app
from tests.openapi.stage import Stage, with_values

DOCUMENT = create_app().openapi()
OPERATIONS = [
    (method, path, operation)
    for path, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
]


def test_operations_and_schemas_have_readable_names():
    names = [operation["operationId"] for _, _, operation in OPERATIONS]
    assert len(set(names)) == len(names)
    assert [name for name in names if not re.fullmatch("[a-z]+(_[a-z]+){1,3}", name)] == []
    assert all(operation["summary"] and operation["tags"] for _, _, operation in OPERATIONS)
    assert [name for name in DOCUMENT["components"]["schemas"] if re.search("__|_$", name)] == []


def test_each_error_is_described_in_the_body_that_its_route_uses():
    for _, path, operation in OPERATIONS:
        errors = {code: reply for code, reply in operation["responses"].items() if code >= "400"}
        assert errors.keys() >= ({"500", "503"} if path == "/health" else {"401", "500", "503"})
        assert "Retry-After" in errors["503"]["headers"]
        for code, reply in errors.items():
            [media] = reply["content"].values()
            expected = "StatusInfo" if path.startswith("/ims/") else "Problem"
            if path == "/oauth/token" and code in ("400", "401"):
                expected = "TokenRefusal"
            assert media["schema"]["$ref"].endswith(f"/{expected}"), (path, code)


def test_every_body_has_an_example_that_works_once_its_ids_are_real(service):
    stage = Stage(service)
    for method, path, operation in OPERATIONS:
        for media_type, media in operation.get("requestBody", {}).get("content", {}).items():
            if media_type == "multipart/form-data":  # a file has no example
                continue
            assert "example" in media, operation["operationId"]
            values = stage.values(operation["operationId"])
            kind = "json" if media_type == "application/json" else "data"
            service.call(
                method, path.format(**values), **{kind: with_values(media["example"], values)}
            )
