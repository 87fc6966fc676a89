"""The download command, against a server of the test's own."""

import functools
import hashlib
import http.server
import threading

import pytest

from drqv2_torchrl.analysis import download
from drqv2_torchrl.config.tasks import TIERS

FILES = {f"curves/dmc_{task}.csv": "seed,frame,return\n1,10,5\n" for task in TIERS["hard"]}


@pytest.fixture
def fetch(tmp_path, write, monkeypatch):
    """The command's arguments, and the server that they name."""
    for name, text in FILES.items():
        write(f"served/{name}", text)
    sums = (f"{hashlib.sha256(text.encode()).hexdigest()}  {name}" for name, text in FILES.items())
    monkeypatch.setattr(download, "CHECKSUMS", write("sums", "\n".join(sums)))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield [str(tmp_path / "got"), "--source", f"http://127.0.0.1:{server.server_port}"], server
        server.shutdown()


def test_what_is_downloaded_can_be_analysed(tmp_path, fetch, iqms, capsys):
    download.main(fetch[0])
    assert "checked" in capsys.readouterr().out
    assert iqms(tmp_path / "got", "--tasks", "hard") == {"got": (5, 3)}


def test_offline_it_says_what_to_put_where_and_then_accepts_that(tmp_path, fetch, write, refusal):
    arguments, server = fetch
    server.shutdown()
    server.server_close()
    first, *others = FILES
    write(first.replace("curves", "got"), FILES[first])
    message = refusal(*arguments, main=download.main)
    assert f"into {tmp_path / 'got'}:\n{', '.join(others)}\n" in message
    for name in others:
        write(name.replace("curves", "got"), FILES[name])
    download.main(arguments)


def test_other_content_is_neither_kept_nor_overwritten(tmp_path, fetch, write, refusal):
    first = next(iter(FILES))
    write(f"served/{first}", "<html>Please log in</html>")
    assert "checksum" in refusal(*fetch[0], main=download.main)
    assert not list(tmp_path.glob("got/*"))
    own = write(first.replace("curves", "got"), "my notes")
    assert "not the published file" in refusal(*fetch[0], main=download.main)
    assert own.read_text() == "my notes"


def test_every_task_has_a_checksum():
    names = {line.split()[1] for line in download.CHECKSUMS.read_text().splitlines()}
    assert names == {"LICENSE", *(f"curves/dmc_{t}.csv" for tier in TIERS.values() for t in tier)}
