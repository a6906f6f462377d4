"""The real `claude` and `codex` under the policy `agent`, in a network with no way out."""

import json
import os

import pytest
from models import LAST_WORDS, Messages, Responses

from lab.isolation import CHECKOUT, PATH
from lab.process import NOBODY
from lab.waiting import PATIENCE

FROM_NPM = CHECKOUT / "build/agents/node_modules"


def claude(model):
    env = {"ANTHROPIC_BASE_URL": f"http://{model.dest}", "ANTHROPIC_API_KEY": "mock"}
    return ["claude", "--print", "Fetch it.", "--allowedTools", "Bash"], env


def codex(model):
    provider = f'{{name="mock", base_url="http://{model.dest}/v1", wire_api="responses"}}'
    argv = ["codex", "exec", "--skip-git-repo-check", "--model", "mock"]
    argv += ["-c", "model_provider=mock", "-c", f"model_providers.mock={provider}"]
    # Its own sandbox would refuse the download before picket could.
    argv += ["--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"]
    return [*argv, "Fetch it."], {}


AGENTS = {
    "claude-code": (Messages, claude, ".claude/settings.json"),
    "codex": (Responses, codex, ".codex/hooks.json"),
}


def converse(lab, agent, commands, flags=(), hooked=True):
    """The run, and the text of the request that followed each command."""
    kind, command_line, settings = AGENTS[agent]
    model = lab.own(kind(commands))
    home, modules = lab.directory("home"), lab.directory("node_modules")
    lab.mount(modules, "--bind", "-o", "ro", FROM_NPM)
    (home / settings).parent.mkdir()
    if hooked:
        (home / settings).write_text(lab.execute("picket", "hook", agent, "--settings").out)
    for path in (home, *home.rglob("*")):
        os.chown(path, NOBODY, NOBODY)

    argv, env = command_line(model)
    env |= {"PATH": f"{PATH}:{modules}/.bin", "HOME": str(home), "SHELL": "/bin/bash"}
    private = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs tmp /tmp && exec "$@"', "sh"]
    flags = ["--allow", model.dest, *flags]
    run = lab.start_run(*argv, policy="agent", flags=flags, env=env, within=private)
    run.finish(PATIENCE * 4).assert_survived()
    assert LAST_WORDS in run.out and len(model.turns) == len(commands) + 1, run
    return run, ["\n".join(strings(turn)) for turn in model.turns[1:]]


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def told(request):
    """The denials of this turn and of those before. An agent's own calls home come at any time."""
    lines = [line for line in request.splitlines() if line.startswith('{"event":')]
    return [denial for denial in map(json.loads, lines) if denial["program"] == "curl"]


def download(server):
    return f"curl -sS http://{server.host}:{server.port}/weights"


@pytest.mark.parametrize("agent", AGENTS)
def test_the_next_request_holds_the_reason(lab, agent):
    """The first command fails, and the third hides its failure."""
    first, second = lab.tcp("192.0.2.20"), lab.tcp("192.0.2.21")
    commands = [download(first), "echo quiet", f"{download(second)} || true"]
    run, requests = converse(lab, agent, commands)
    denied = [denial for denial in run.report["denied"] if denial["program"] == "curl"]
    assert [denial["port"] for denial in denied] == [first.port, second.port]
    assert [told(request) for request in requests] == [denied[:1], denied[:1], denied]
    assert first.count == second.count == 0


@pytest.mark.parametrize("agent", AGENTS)
def test_an_allowed_download_is_passed_over(lab, agent):
    (lab.work / "weights").write_text("forty-two tons")
    web = lab.web(lab.work)
    flags = ["--allow", f"{web.host}:{web.port}"]
    _, [request] = converse(lab, agent, [download(web)], flags)
    assert "forty-two tons" in request and told(request) == []


@pytest.mark.parametrize("agent", AGENTS)
def test_without_the_hook_a_model_can_still_ask_why(lab, agent):
    commands = [download(lab.tcp("192.0.2.20")), "/run/picket/picket why"]
    _, (failed, asked) = converse(lab, agent, commands, hooked=False)
    assert "the destination is not allowed" not in failed
    assert "by curl: the destination is not allowed" in asked
