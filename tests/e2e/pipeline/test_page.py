"""The page of `picket explain --html`, as Chromium builds it."""

import re

from lab.journal import HOSTILE, Journal
from test_explain import Page, tell

QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"


def test_a_hostile_name_stays_text(lab):
    journal, page = Journal(lab), lab.dir / "kill.html"
    name = "</title></svg><script>document.write(6*7+'!')</script>" + HOSTILE
    journal.run("explain", tell(journal, name, name)["id"], "--html", page).succeed()
    # The page must be safe even where its content security policy is ignored.
    page.write_text(re.sub(r"<meta http-equiv[^>]*>", "", page.read_text()))

    flags = ["--headless", "--no-sandbox", "--disable-gpu", *QUIET.split(), "--dump-dom"]
    dom = Page(lab.execute("chromium", *flags, f"--user-data-dir={lab.work}", page.as_uri()).out)
    assert dom.tags.count("svg") == 4 and not {"script", "img"} & set(dom.tags)
    assert "document.write(6*7+'!')" in dom.text and "42!" not in dom.text
