"""What cannot be compared with stock Ninja's tools: the web server, and very deep graphs."""

import html
import http.client
import re
import socket
import subprocess

import pytest

ODD_NAME = '<b>a&b "é" 100%#?.o'
MANIFEST = f"""\
rule cc
  command = cc $in > $out
build {ODD_NAME.replace(" ", "$ ")}: cc a.c | a.h || order |@ check
build all: phony {ODD_NAME.replace(" ", "$ ")}
"""


@pytest.fixture
def port(ninja, tmp_path):
    (tmp_path / "build.ninja").write_text(MANIFEST, encoding="utf-8")
    command = [ninja, "-C", tmp_path, "-t", "browse", "--no-browser", "-p", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield int(re.search(r"http://localhost:(\d+)/", server.stdout.readline())[1])
        server.terminate()


def get(port, resource, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, resource, headers=headers)
    response = connection.getresponse()
    page = response.read().decode()
    connection.close()
    return response.status, page


def links(page):
    return {html.unescape(text): to for to, text in re.findall('<a href="(.*?)">(.*?)</a>', page)}


def test_browse_links_lead_through_the_graph_and_names_stay_text(port):
    status, page = get(port, "/")
    assert (status, list(links(page))) == (200, [ODD_NAME])
    status, page = get(port, "/" + links(page)[ODD_NAME])
    assert (status, list(links(page))) == (200, ["a.c", "a.h", "order", "check", "all"])
    assert "<b>" not in page
    assert list(links(get(port, "/?check")[1])) == [ODD_NAME]


def test_browse_answers_mistakes(port, tmp_path):
    status, page = get(port, "/?%3Cb%3Eunheard-of%")
    assert status == 404
    assert "unknown target '<b>unheard-of%'" in html.unescape(page)
    assert "<b>" not in page
    assert get(port, "/build.ninja") == (404, "")
    assert get(port, "/", "DELETE")[0] == 501
    (tmp_path / "build.ninja").write_text("build x: nope\n")
    status, page = get(port, "/")
    assert status == 500
    assert "unknown build rule" in page


def test_browse_answers_only_to_its_own_names(port):
    for host in (f"localhost:{port}", "LOCALHOST.", "127.0.0.1", "[::1]:80", socket.gethostname()):
        assert get(port, "/", Host=host)[0] == 200, host
    for host in (f"site.invalid:{port}", "localhost.site.invalid", "127.0.0.1.site.invalid"):
        status, page = get(port, "/", hOST=host)
        assert (status, links(page)) == (403, {}), host
        assert "--hostname" in page


def test_browse_listens_on_loopback_only(port):
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    listening = [row[1] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
    assert listening == [f"0100007F:{port:04X}"]


def test_browse_is_not_held_up_by_an_idle_connection(port):
    with socket.create_connection(("127.0.0.1", port)) as idle:
        idle.sendall(b"GET /")
        assert get(port, "/")[0] == 200


def test_browse_explains_a_port_it_cannot_use(port, ninja, tmp_path):
    for given, reason in ((str(port), "in use"), ("65536", "invalid port '65536'")):
        command = [ninja, "-C", tmp_path, "-t", "browse", "--no-browser", "--port", given]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert result.returncode == 1
        assert reason in result.stderr


def test_no_chain_is_too_long(ninja, tmp_path):
    length = 50_000
    edges = "".join(f"build n{n + 1}: r n{n}\n" for n in range(length))
    (tmp_path / "build.ninja").write_text(f"rule r\n  command = :\n{edges}")
    (tmp_path / "n0").touch()
    last = f"n{length}"
    line_counts = {
        "-n": length,
        "-t commands": length,
        "-t inputs": length,
        "-t multi-inputs": length,
        "-t graph": 2 * length + 6,
        "-t missingdeps": 2,
        f"-t clean {last}": 1,
        f"-t compdb-targets {last}": 6 * length + 2,
    }
    for arguments, count in line_counts.items():
        command = ["sh", "-c", f'ulimit -s 512; exec "$0" {arguments}', ninja]
        assert subprocess.check_output(command, cwd=tmp_path).count(b"\n") == count, arguments
