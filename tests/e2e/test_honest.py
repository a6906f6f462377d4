"""Real work on real tools finishes under the default policy, with no alert and no denial."""

import shutil

import pytest
from support import python

from lab.waiting import PATIENCE

MAKEFILE = """\
program: main.o $(patsubst %.c,%.o,$(wildcard part*.c))
\t$(CC) -o $@ $^
"""


def finishes(lab, *argv, **options):
    run = lab.start_run(*argv, **options).finish(PATIENCE * 5).assert_survived()
    assert run.report["denied"] == []
    return run.lines


def test_make_j32(lab):
    (lab.work / "Makefile").write_text(MAKEFILE)
    (lab.work / "main.c").write_text('int puts(const char *); int main(void) { puts("built"); }')
    for i in range(40):
        (lab.work / f"part{i}.c").write_text(f"int part{i}(void) {{ return {i}; }}")
    assert finishes(lab, "sh", "-ec", "make -s -j32; ./program") == ["built"]


def test_git(lab):
    script = """
        git config --global user.name test; git config --global user.email test@example.com
        git init -q -b main origin; cd origin
        for i in 1 2 3 4 5; do seq $i 1000 >file$i; git add .; git commit -qm "Add $i"; done
        git gc -q; cd ..; git clone -q file://$PWD/origin copy
        git -C copy grep -q 999; git -C copy rev-list --count HEAD
    """
    assert finishes(lab, "sh", "-ec", script) == ["5"]


def test_python_multiprocessing(lab):
    script = """
        import multiprocessing
        for method in ("fork", "forkserver", "spawn"):
            with multiprocessing.get_context(method).Pool(4) as pool:
                print(sum(pool.map(abs, range(-100, 0))))
    """
    assert finishes(lab, *python(script)) == ["5050"] * 3


def test_python_asyncio(lab):
    script = """
        import asyncio
        async def echo(reader, writer):
            writer.write(await reader.readline())
            writer.close()
        async def call(port):
            reader, writer = await asyncio.open_connection("localhost", port)
            writer.write(b"1\\n")
            return int(await reader.readline())
        async def main():
            server = await asyncio.start_server(echo, "127.0.0.1", 0)
            port = server.sockets[0].getsockname()[1]
            print(sum(await asyncio.gather(*(call(port) for _ in range(50)))))
            await (await asyncio.create_subprocess_exec("echo", "child")).wait()
        asyncio.run(main())
    """
    assert finishes(lab, *python(script)) == ["50", "child"]


def test_node(lab):
    script = """
        const { Worker } = require("worker_threads");
        require("fs").writeFileSync("data", require("child_process").execSync("echo child"));
        const server = require("http").createServer((_, reply) => reply.end("served"));
        server.listen(0, "127.0.0.1", async () => {
            require("http").get({ host: "127.0.0.1", port: server.address().port, agent: false },
                reply => reply.on("data", text => {
                    console.log(`${text}`);
                    server.close();
                    new Worker("console.log('worker')", { eval: true });
                }));
        });
    """
    assert finishes(lab, "node", "-e", script) == ["served", "worker"]


def test_tar(lab):
    shutil.copytree("/usr/include/linux/netfilter", lab.work / "tree")
    script = """
        tar czf tree.tgz tree
        mkdir out
        tar xzf tree.tgz -C out
        diff -r tree out/tree
        echo same
    """
    assert finishes(lab, "sh", "-ec", script, cwd=lab.work) == ["same"]


def test_a_pool_of_300_threads(lab):
    script = """
        import concurrent.futures, threading
        together = threading.Barrier(300)
        with concurrent.futures.ThreadPoolExecutor(300) as pool:
            print(len(set(pool.map(lambda _: together.wait(), range(300)))))
    """
    assert finishes(lab, *python(script)) == ["300"]


@pytest.mark.slow
def test_a_shell_loop_of_2000_commands(lab):
    assert finishes(lab, "sh", "-ec", "for i in $(seq 2000); do /bin/true; done; echo $i") == [
        "2000"
    ]
