"""How the dashboard's files are served."""

import re
from urllib.parse import urljoin


def test_a_file_is_compressed_and_then_only_confirmed(server):
    first = server.http.get("/static/vendor/plotly.min.js")
    assert first.num_bytes_downloaded < len(first.content) / 2
    plain = server.http.get(first.url, headers={"Accept-Encoding": "identity"})
    assert (plain.content, plain.num_bytes_downloaded) == (first.content, len(first.content))

    again = server.http.get(first.url, headers={"If-None-Match": first.headers["ETag"]})
    assert (again.status_code, again.content) == (304, b"")
    assert server.http.get("/static/js/nothing.js").status_code == 404


def test_the_page_preloads_just_what_the_verdict_imports(server):
    needed = ["static/js/main.js"]
    for module in needed:
        imports = re.findall(r'from "(\S+)";$', server.http.get(module).text, re.MULTILINE)
        needed += {urljoin(module, name) for name in imports}.difference(needed)

    preloaded = re.findall(r'"modulepreload" href="([^"]+)"', server.http.get("/").text)
    assert sorted(preloaded) == sorted(needed[1:])
    assert not [module for module in needed if "/charts/" in module]
