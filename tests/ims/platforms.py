"""Two delivery platforms: one that keeps to CAT 1.0, and one that speaks as TAO's client does."""

import base64
import json
from itertools import count

ROOT = "/ims/cat/v1p0"
SCOPE = "https://purl.imsglobal.org/cat/v1p0/scope/"

_seconds = count()


def configuration(test_id):
    return base64.b64encode(json.dumps({"test_id": test_id}).encode()).decode()


def datestamp():
    minutes, seconds = divmod(next(_seconds), 60)
    return f"2027-03-01T{minutes // 60:02}:{minutes % 60:02}:{seconds:02}+01:00"


def waiting(reply):
    return reply["nextItems"]["itemIdentifiers"][0] if "nextItems" in reply else None


def outcomes(reply):
    variables = reply["assessmentResult"]["testResult"]["outcomeVariables"]
    read = {"float": float, "string": str, "identifier": str}
    return {v["identifier"]: read[v["baseType"]](v["value"][0]["value"]) for v in variables}


def failure(response, status, code):
    """The description in an error body of the standard's, with that status and minor code."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/json"
    body = response.json()
    assert (body["imsx_codeMajor"], body["imsx_severity"]) == ("failure", "error")
    [field] = body["imsx_codeMinor"]["imsx_codeMinorField"]
    assert field["imsx_codeMinorFieldValue"] == code
    return body["imsx_description"]


def invalid(response):
    return failure(response, 400, "invaliddata")


def unknown(response):
    return failure(response, 404, "unknownobject")


class Strict:
    """Reports each result once."""

    def __init__(self, api, test_id):
        self.api = api
        created = api.request("POST", f"{ROOT}/sections", json=self.section_body(test_id))
        assert created.status_code == 201, created.text
        self.section = f"{ROOT}/sections/{created.json()['sectionIdentifier']}"

    def section_body(self, test_id):
        metadata = {"timeDependent": False, "interactionType": ["choiceInteraction"]}
        return {"sectionConfiguration": configuration(test_id), "qtiMetadata": metadata}

    def session_body(self, prior_data):
        return {"priorData": prior_data} if prior_data else {}

    def result(self, item_id, score):
        """A score of None is a skip."""
        result = {"identifier": item_id, "datestamp": datestamp(), "sessionStatus": "initial"}
        if score is None:
            return result
        single = {"cardinality": "single", "baseType": "float"}
        response = {"identifier": "RESPONSE", "candidateResponse": {"value": [{"value": "2.5"}]}}
        return result | {
            "sessionStatus": "final",
            "sequenceIndex": len(self.results) + 1,
            "responseVariables": [single | response],
            "outcomeVariables": [
                single | {"identifier": "MAXSCORE", "value": [{"value": "9"}]},
                single | {"identifier": "SCORE", "value": [{"value": f"{score:.1f}"}]},
            ],
        }

    def results_body(self, new):
        report = {"context": {"sourcedId": "someone"}, "itemResult": new}
        return {"assessmentResult": report, "sessionState": self.reply["sessionState"]}

    def start(self, **ours):
        prior_data = [{"key": f"thetaline.{key}", "value": value} for key, value in ours.items()]
        self.reply = self.api.post(f"{self.section}/sessions", self.session_body(prior_data))
        self.session_id, self.results = self.reply["sessionIdentifier"], []
        self.session = f"{self.section}/sessions/{self.session_id}"
        return self

    def send(self, *new):
        """The raw response."""
        return self.api.request("POST", f"{self.session}/results", json=self.results_body([*new]))

    def answer(self, score):
        result = self.result(waiting(self.reply), score)
        response = self.send(result)
        assert response.status_code == 201, response.text
        self.results.append(result)
        self.reply = response.json()
        return self.reply

    def take(self, score, **ours):
        """The items shown in a whole session, and its last outcomes."""
        self.start(**ours)
        while item_id := waiting(self.reply):
            self.answer(score(item_id))
        return [result["identifier"] for result in self.results], outcomes(self.reply)

    def stored(self):
        responses = self.api.get(f"/sessions/{self.session_id}")["responses"]
        return [response["score"] for response in responses]


class Tao(Strict):
    """Reports every result so far, every time."""

    def section_body(self, test_id):
        blanks = {"qtiMetadata": "", "qtiUsagedata": ""}
        return blanks | {"sectionConfiguration": configuration(test_id)}

    def session_body(self, prior_data):
        return {"priorData": [*prior_data, {"key": "initialEstimatedAbility", "value": "0.0"}]}

    def result(self, item_id, score):
        value = [{"baseType": "FLOAT", "value": score}]
        variables = [{"identifier": "SCORE", "cardinality": 0, "value": value}]
        return {
            "identifier": item_id,
            "datestamp": datestamp(),
            "sessionStatus": "FINAL",
            "outcomeVariables": [] if score is None else variables,
        }

    def results_body(self, new):
        context = {"sourcedId": None, "sessionIdentifiers": []}
        report = {"context": context, "itemResult": self.results + new}
        return {"assessmentResult": report, "sessionState": self.reply["sessionState"]}
