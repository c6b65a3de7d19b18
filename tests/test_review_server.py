"""The server's guards, its requests, and what it keeps on disk."""

import http.client
import json
import socket
from pathlib import Path
from queue import Queue
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import annreg
from annreg.cli.main import main
from annreg.review import server
from annreg.review.contents import Contents
from annreg.review.journal import Journal
from annreg.review.session import Session

pytestmark = pytest.mark.usefixtures("in_scratch")


def fetch(url, path=None, body=None, **headers):
    """From the test's own server. ``path`` may hold {token}."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    path = (path or "/?{token}").format(token=parts.query)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read(), response.headers


def ask(session, name, **fields):
    return session.answer(name, json.dumps(fields).encode())


@pytest.fixture
def opened(tmp_path):
    def open_session(found):
        contents = Contents.of(found, None, None, None)
        return Journal(tmp_path, contents.name, contents.spelling(found)), contents

    return open_session


@pytest.fixture
def session(found, opened):
    journal, contents = opened(found)
    with journal, Session(found, contents, journal) as session:
        yield session


def test_only_the_page_with_its_token_gets_in(found, serve):
    Image.new("RGB", (9, 9)).save("a.png")
    url, finish = serve(found, images=["a.png"] * len(found))
    decision = json.dumps({"row": 0, "outcome": "dropped"})
    for path, body in ("/", None), ("/image/0", None), ("/api/decide", decision):
        for query in "", "?token=", "?token=wrong", "?token=%C3%A9", "?launch=":
            assert fetch(url, path + query, body)[0] == 403
        for header in (
            {"Host": "example.test"},
            {"Host": "localhost.example.test"},
            {"Origin": "http://example.test"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ):
            assert fetch(url, path + "?{token}", body, **header)[0] == 403
    status, _, headers = fetch(url, Host="localhost:8000", Origin="http://localhost:8000")
    assert (status, headers["Content-Security-Policy"]) == (200, "frame-ancestors 'none'")
    assert not finish().is_reviewed.any()


def test_it_listens_on_loopback_and_names_a_busy_port():
    with server.listen(0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        assert listener.family == socket.AF_INET
        with pytest.raises(ValueError, match=f"port {port}"):
            server.listen(port)


def test_the_browser_is_started_with_a_link_that_works_once(found, serve, monkeypatch):
    launched = Queue()
    monkeypatch.setattr(server.webbrowser, "open", launched.put)
    url, _ = serve(found, open_browser=True)
    path = "/?" + urlsplit(launched.get(timeout=10)).query
    assert urlsplit(url).query.removeprefix("token=") not in path
    assert url.endswith(fetch(url, path)[2]["Location"])
    assert fetch(url, path)[0] == 403


def test_no_file_but_the_datas_images_is_served(found, serve):
    Image.new("RGB", (9, 9)).save("a.png")
    Path("notes.txt").write_text("private")
    url, _ = serve(found, images=["a.png", "notes.txt", None, *["a.png"] * (len(found) - 3)])
    assert fetch(url, "/image/0?{token}")[1].startswith(b"RIFF")
    for path in "image/1", "image/2", "image/1500", "image/-1", "image/../notes.txt", "notes.txt":
        status, content, _ = fetch(url, f"/{path}?{{token}}")
        assert status == 404
        assert b"private" not in content


FIELDS = "row listing position seek view label suggested search copies_of outcome with_copies name"
VALUES = (
    st.none()
    | st.booleans()
    | st.integers(-2, 3)
    | st.integers()
    | st.text(st.characters(), max_size=5)
    | st.sampled_from(["all", "flagged", "label", "keep", "accept", "drop_copies", "cleared", "1"])
    | st.lists(st.none())
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["list", "page", "decide", "undo", "load", "status", "other"]),
    st.dictionaries(st.sampled_from([*FIELDS.split(), "content"]), VALUES) | VALUES,
)
def test_any_request_gives_an_answer_or_a_clear_error(session, name, fields):
    try:
        assert "status" in json.loads(json.dumps(session.answer(name, json.dumps(fields).encode())))
    except ValueError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize(("label", "message"), [("fox", "does not fit"), ("", "does not fit")])
def test_a_class_that_the_labels_cannot_hold_is_refused(session, label, message):
    with pytest.raises(ValueError, match=message):
        ask(session, "decide", row=0, outcome="label", label=label)
    ask(session, "decide", row=0, outcome="label", label="07")
    assert session.result().labels[0] == 7


def test_an_undo_after_learning_is_unlearnt(session, found):
    ask(session, "decide", row=3, outcome="dropped")
    assert session.result().is_dropped[3]
    ask(session, "undo")
    assert np.array_equal(session.result().error_probability, found.error_probability)


def test_decisions_in_bulk_teach_nothing(session, found, noisy):
    listing = ask(session, "list", view="all", label="0")["listing"]
    ask(session, "decide", listing=listing, outcome="label", label="1")
    result, others = session.result(), noisy[1] != 0
    assert set(result.labels[~others]) == {1}
    assert np.array_equal(result.error_probability[others], found.error_probability[others])
    result.save("saved")
    assert annreg.load("saved").state.reviews.in_bulk.all()


def test_a_skipped_random_row_widens_the_interval(session, noisy):
    def answer_the_queue(n_rows, skips):
        for _ in range(n_rows):
            row = ask(session, "page")["cards"][0]["row"]
            outcome = "skipped" if skips else "label"
            ask(session, "decide", row=row, outcome=outcome, label=str(noisy[2][row]))
        return session.result().noise_rate_interval

    high = answer_the_queue(60, skips=False)[1]
    assert answer_the_queue(30, skips=True)[1] > high + 0.1


def test_half_a_line_from_a_kill_is_written_over(found, serve):
    for row in 0, 1:
        url, finish = serve(found)
        fetch(url, "/api/decide?{token}", json.dumps({"row": row, "outcome": "dropped"}))
        result = finish()
        with next(Path().glob("*.jsonl")).open("ab") as journal:
            journal.write(b'{"decisions":[{"row":2,')
    assert np.flatnonzero(result.is_dropped).tolist() == [0, 1]


def test_reviews_from_python_and_from_the_page_add_up(found, serve):
    first = found.with_reviews([0, 1], [9, None])
    url, finish = serve(first)
    fetch(url, "/api/decide?{token}", json.dumps({"row": 1, "outcome": "label", "label": "8"}))
    assert finish().labels[:2].tolist() == [9, 8]
    for start in first, found:
        assert serve(start)[1]().labels[:2].tolist() == [9, 8]
    assert serve(first.with_reviews([0], [2]))[1]().labels[:2].tolist() == [2, 8]


def test_a_second_review_of_the_same_data_is_refused(found, serve):
    serve(found)
    with pytest.raises(ValueError, match="Another review"):
        found.review()


def test_other_labels_or_options_do_not_reuse_the_search(noisy, review_without_page, capsys):
    X, y, truth = noisy
    np.savez("data.npz", X=X, y=y)
    review_without_page(["data.npz"], "decide", row=0, outcome="keep")
    assert "took the search" in review_without_page(["data.npz"])[1]
    assert "took the search" not in review_without_page(["data.npz", "--seed", "1"])[1]
    np.savez("data.npz", X=X, y=np.append(y[0], truth[1:]))
    assert "took the search" not in review_without_page(["data.npz", "--seed", "1"])[1]
    assert len(list(Path().glob("*.annreg"))) == 1

    np.savez("data.npz", X=X, y=(y + 1) % 5)
    assert main(["review", "data.npz"]) == 2
    assert "expects the label" in capsys.readouterr().err
