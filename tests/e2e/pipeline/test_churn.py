from lab.collector import free_port, scrape
from lab.waiting import wait_until

ENDS = 'picket_records_total{type="end"}'


def test_series_stay_bounded_over_ten_thousand_sandboxes(lab):
    port = free_port()
    daemon = lab.daemon(flags=["--metrics", f"127.0.0.1:{port}"])
    before = scrape(port).keys()
    for done in range(0, 10000, 500):
        paths = [daemon.watched.path / f"job-{done + i}" for i in range(500)]
        for path in paths:
            path.mkdir()
        wait_until(lambda: scrape(port)["picket_sandboxes"] == 500, "the sandboxes")
        assert 500 < len(scrape(port)) - len(before) <= 500 * 20
        for path in paths:
            path.rmdir()
        wait_until(lambda: scrape(port)["picket_sandboxes"] == 0, "their end")
    wait_until(lambda: scrape(port)[ENDS] == 10000, "the count")
    assert scrape(port).keys() == before
