import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from nanocore.log import ViewLogger
from nanocore.workbook.logs import LogError, Viewer
from tests.workbook.logs.samples import entry


def get(viewer, path, **headers):
    with closing(HTTPConnection("127.0.0.1", viewer.port)) as connection:
        connection.request("GET", path.format(token=viewer.token), headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def news(viewer, query=""):
    return json.loads(get(viewer, f"/{{token}}/entries?{query}")[1], parse_constant=pytest.fail)


def test_the_log_is_given_only_for_the_whole_address_and_our_own_host(capsys):
    view = ViewLogger()
    view.log_entry(entry("private"))
    with Viewer(view) as viewer, Viewer(view) as other:
        assert "private" in get(viewer, "/{token}/entries", Host="localhost:9000")[1]
        for host in ["example.test", "127.0.0.1.example.test", ""]:
            assert get(viewer, "/{token}/entries", Host=host)[0] == 403
        for path in ["/", "/entries", f"/{other.token}/entries", "/{token}/../viewer.py"]:
            assert get(viewer, path)[0] == 404
        assert get(viewer, "/{token}/entries?after=-1")[0] == 400
    assert capsys.readouterr().err == ""


def test_a_page_is_sent_what_it_lacks_and_can_tell_when_it_missed_some():
    view = ViewLogger(3)
    for number in range(5):
        view.log_entry(entry("e", n=number, odd=float("nan")))
    with Viewer(view) as viewer:
        run = news(viewer)["run"]
        asked = {f"run={run}&after=4": 4, f"run={run}&after=1": 2, "run=old&after=4": 2}
        for query, start in asked.items():
            sent = news(viewer, query)
            assert sent["start"] == start
            assert [record["fields"]["n"] for record in sent["entries"]] == [*range(start, 5)]


def test_what_cannot_be_served_is_refused_at_once(tmp_path):
    with pytest.raises(LogError, match="Cannot read"):
        Viewer(tmp_path / "missing.jsonl")
    with pytest.raises(LogError, match="16 or more"):
        Viewer(ViewLogger(), token="1234")
    with Viewer(ViewLogger()) as viewer, pytest.raises(LogError, match="Choose another"):
        Viewer(ViewLogger(), port=viewer.port)
