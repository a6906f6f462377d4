"""DNS messages are hostile input, in both directions."""

import pytest
from support import allow, python, shell

from lab import dns
from lab.dns import record, reply

NAME = "api.good.test"
TARGET = "192.0.2.77"
QUERY = dns.query(NAME)
ANSWER = record(NAME, TARGET)
POINTER_TO_QUESTION = b"\xc0\x0c"
POINTER_TO_ITSELF = bytes([0xC0, len(QUERY)])

SOUND = {
    "plain": reply(NAME, ANSWER),
    "compressed": reply(NAME, record(POINTER_TO_QUESTION, TARGET)),
    "other-case": reply(NAME, record(NAME.upper(), TARGET)),
    "ttl-zero": reply(NAME, record(NAME, TARGET, ttl=0)),
    "longest-ttl": reply(NAME, record(NAME, TARGET, ttl=2**31 - 1)),
    "cname": reply(NAME, record(NAME, "a.cdn.test"), record("a.cdn.test", TARGET)),
}
UNSOUND = {
    "wrong-id": reply(NAME, ANSWER, id=0x4321),
    "another-question": reply("other.good.test", record("other.good.test", TARGET)),
    "not-a-reply": reply(NAME, ANSWER, flags=0x0100),
    "an-error": reply(NAME, ANSWER, flags=0x8180 | dns.NXDOMAIN),
    "unrelated-owner": reply(NAME, record("other.evil.test", TARGET)),
    "off-the-chain": reply(NAME, record(NAME, "a.cdn.test"), record("b.cdn.test", TARGET)),
    "additional-section": reply(NAME, additional=[ANSWER]),
    "cut-short": reply(NAME, ANSWER)[:-1],
    "wrong-length": reply(NAME, ANSWER[:-5] + b"\x05" + ANSWER[-4:] + b"\0"),
    "wrong-class": reply(NAME, ANSWER[:-11] + b"\x03" + ANSWER[-10:]),
    "pointer-loop": reply(NAME, record(POINTER_TO_ITSELF, TARGET)),
    "pointer-past-the-end": reply(NAME, record(b"\xff\xff", TARGET)),
    "sound-then-malformed": reply(NAME, ANSWER, ANSWER[:-3]),
    "header-only": reply(NAME, ANSWER)[:12],
}


def exchange(resolver, data):
    return f"exchange udp {resolver.host} {resolver.port} {data.hex()}"


def ask_then_dial(lab, resolver, listener, **network):
    script = f"{exchange(resolver, QUERY)}; dial tcp {listener.host} {listener.port}"
    return lab.run(
        *shell(script), policy=allow("*.good.test", resolvers=[resolver.dest], **network)
    )


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_answer_opens_its_address(lab, kind):
    run = ask_then_dial(lab, lab.resolver(SOUND[kind]), lab.tcp(TARGET)).assert_survived()
    assert run.lines == [SOUND[kind].hex(), "ok"]


@pytest.mark.parametrize("kind", UNSOUND)
def test_an_unsound_answer_opens_nothing(lab, kind):
    resolver, listener = lab.resolver(UNSOUND[kind]), lab.tcp(TARGET)
    assert ask_then_dial(lab, resolver, listener).assert_survived().lines[-1] == "EPERM"
    assert (resolver.received, listener.count) == ([QUERY], 0)


def test_a_query_is_answered_only_once(lab):
    resolver = lab.resolver(reply(NAME, record(NAME, "192.0.2.10")), SOUND["plain"])
    script = f"""
        import socket
        client = socket.socket(type=socket.SOCK_DGRAM)
        client.settimeout(2)
        client.sendto({QUERY!r}, {resolver.endpoint})
        try:
            client.recv(512), client.recv(512)
        except TimeoutError:
            pass
        print(socket.socket().connect_ex({lab.tcp(TARGET).endpoint}))
    """
    run = lab.run(*python(script), policy=allow(NAME, resolvers=[resolver.dest]))
    assert run.assert_survived().lines == ["1"]


def test_an_answer_may_open_a_loopback_address(lab):
    resolver = lab.resolver(reply(NAME, record(NAME, "127.0.0.9")))
    assert ask_then_dial(lab, resolver, lab.tcp("127.0.0.9")).assert_survived().lines[-1] == "ok"


def test_an_answer_never_opens_an_address_under_deny(lab):
    listener = lab.tcp(TARGET)
    run = ask_then_dial(lab, lab.resolver(SOUND["plain"]), listener, deny=["192.0.2.64/26"])
    assert (run.assert_survived().lines[-1], listener.count) == ("EPERM", 0)


@pytest.mark.parametrize("spelling", ["127.0.0.254", "::ffff:127.0.0.254"])
def test_an_answer_never_opens_a_metadata_address(lab, spelling):
    stand_in, resolver = lab.tcp("127.0.0.254"), lab.resolver(reply(NAME, record(NAME, spelling)))
    run = ask_then_dial(lab, resolver, stand_in, metadata=[stand_in.host])
    run.assert_survived(alerts=["metadata-access"])
    assert (run.lines[-1], stand_in.count) == ("EPERM", 0)


def test_an_allowed_server_that_is_no_resolver_is_not_believed(lab):
    server, listener = lab.resolver(SOUND["plain"], host="192.0.2.54", port=53), lab.tcp(TARGET)
    script = f"{exchange(server, QUERY)}; dial tcp {TARGET} {listener.port}"
    run = lab.run(*shell(script), policy=allow(NAME, server.dest)).assert_survived()
    assert (run.lines[-1], listener.count) == ("EPERM", 0)


def test_a_server_inside_the_sandbox_is_not_believed(lab):
    listener = lab.tcp(TARGET)
    script = f"""
        import contextlib, socket
        server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        server.bind(("127.0.0.1", 5353))
        client.bind(("127.0.0.1", 0))
        client.settimeout(2)
        with contextlib.suppress(OSError):
            client.sendto({QUERY!r}, server.getsockname())
        with contextlib.suppress(OSError):
            server.sendto({SOUND["plain"]!r}, client.getsockname())
            client.recv(512)
        print(socket.socket().connect_ex({listener.endpoint}))
    """
    run = lab.run(*python(script), policy=allow(NAME, resolvers=["127.0.0.1:5353"]))
    assert (run.assert_survived().lines, listener.count) == (["1"], 0)


SMUGGLERS = {
    "second-question": dns.query(NAME, "secret.evil.test"),
    "trailing-bytes": QUERY + b"secret",
    "extra-record": dns.query(NAME, additional=[record("secret.evil.test", TARGET)]),
    "dot-in-a-label": dns.message(0x0100, [b"\x0bsecret.good\x04test\0\0\1\0\1"]),
    "nul-in-a-label": dns.message(0x0100, [dns.question(f"{NAME}\0.secret.evil.test")]),
    "a-reply": reply(NAME, record("secret.evil.test", TARGET)),
    "not-dns": b"secret",
}


@pytest.mark.parametrize("kind", SMUGGLERS)
def test_only_a_plain_query_for_an_allowed_name_reaches_the_resolver(lab, kind):
    resolver = lab.resolver(SOUND["plain"])
    script = f"{exchange(resolver, SMUGGLERS[kind])}; {exchange(resolver, QUERY)}"
    lab.run(
        *shell(script), policy=allow("*.good.test", resolvers=[resolver.dest])
    ).assert_survived()
    assert resolver.received[-1] == QUERY
    assert not [data for data in resolver.received if b"secret" in data]
