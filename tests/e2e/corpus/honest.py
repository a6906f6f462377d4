"""Honest jobs on the tools of every day: builds, tests, git, small servers and the shell."""

from job import COMPILE, HELLO_C, IDENTITY, PAGE, SERVE, TAME, Job

# As Kbuild does it: a host tool, compiler probes, recursion, dependency files, thin archives.
KBUILD = {
    "Makefile": """\
DIRS := $(addprefix sub,1 2 3 4 5 6)
option = $(shell $(CC) -Werror $1 -c -x c /dev/null -o .try.o 2>/dev/null && echo $1; rm -f .try.o)
export CFLAGS := -O2 -I. $(call option,-fno-common) $(call option,-fno-such-option)
image: main.o $(DIRS:=/built-in.a)
\t$(CC) -o $@.tmp main.o -Wl,--whole-archive $(filter %.a,$^) -Wl,--no-whole-archive
\tnm -n $@.tmp | grep ' T part' | sort >System.map
\tobjcopy --strip-all $@.tmp $@ && gzip -k $@
%/built-in.a: config.h
\tmkdir -p $* && $(MAKE) -f Makefile.build obj=$*
config.h: genconfig
\t./genconfig | sed 's/.*/#define NAME "&"/' >$@
""",
    "Makefile.build": """\
$(obj)/built-in.a: $(patsubst %,$(obj)/%.o,$(shell seq 10))
\trm -f $@; ar cDPrST $@ $^
$(obj)/%.o:
\tprintf '#include <config.h>\\nchar *part_$(obj)_$*(void) { return NAME; }\\n' >$(@:.o=.c)
\t$(CC) $(CFLAGS) -Wp,-MMD,$@.d -c -o $@ $(@:.o=.c)
\tsed 's/:/ :/' $@.d >$@.cmd; rm $@.d
""",
    "main.c": HELLO_C,
    "genconfig.c": HELLO_C,
}

CARGO = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    '[dependencies]\nsum = { path = "sum" }\n',
    "build.rs": 'fn main() { println!("cargo:rustc-env=UPTO=100"); }',
    "src/main.rs": 'fn main() { println!("{}", sum::upto(env!("UPTO").parse().unwrap())); }\n'
    "#[test] fn adds() { assert_eq!(sum::upto(3), 6); }",
    "sum/Cargo.toml": '[package]\nname = "sum"\nversion = "0.1.0"\n',
    "sum/src/lib.rs": "pub fn upto(n: u32) -> u32 { (1..=n).sum() }",
}

PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "jar": "3.3.0"}
MAVEN = {
    "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId>"
    "<artifactId>app</artifactId><version>1</version>"
    "<properties><maven.compiler.release>17</maven.compiler.release></properties><build><plugins>"
    + "".join(
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
        for name, version in PLUGINS.items()
    )
    + "</plugins></build></project>",
    "src/main/java/App.java": "class App { public static void main(String[] args) {"
    ' System.out.println("hello"); } }',
}

NPM = {
    "dep/package.json": '{"name": "dep", "version": "1.0.0",'
    ' "scripts": {"postinstall": "echo module.exports=42 >index.js"}}',
    "app/package.json": '{"name": "app", "version": "1.0.0",'
    ' "scripts": {"test": "node -p \\"require(\'dep\')\\""}}',
}

PYTEST = {
    "test_app.py": """\
import http.server, subprocess, threading, urllib.request
import pytest

@pytest.mark.parametrize("n", range(20))
def test_files(tmp_path, n):
    (tmp_path / "data").write_text("x" * n)
    assert int(subprocess.check_output("wc -c <data", shell=True, cwd=tmp_path)) == n

def test_server():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}/").status == 200
"""
}

WHEEL = {
    "app/setup.py": "import setuptools\nsetuptools.setup(name='app', py_modules=['app'])",
    "app/app.py": "print('hello')",
}

JOBS = {
    "kernel_style_build": Job("make -s -j32; ./image; wc -l <System.map", "60", COMPILE, KBUILD),
    "cmake_and_ninja": Job(
        "cmake -G Ninja -B out; ninja -C out; ctest --test-dir out; out/app",
        "hello",
        COMPILE,
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n"
            "add_executable(app main.c)\nenable_testing()\nadd_test(runs app)\n",
            "main.c": HELLO_C,
        },
    ),
    "autoconf": Job(
        "autoconf; ./configure; grep -c 'define HAVE_\\(FORK\\|SOCKET\\)' config.log",
        "2",
        COMPILE,
        {
            "configure.ac": "AC_INIT([app], [1])\nAC_PROG_CC\nAC_CHECK_SIZEOF([long])\n"
            "AC_CHECK_FUNCS([fork socket])\nAC_OUTPUT\n"
        },
    ),
    "cargo": Job("cargo test -q --offline; cargo run -q --offline", "5050", COMPILE, CARGO),
    "maven": Job(
        """
        mvn -q -B --offline -Dmaven.repo.local=/usr/share/maven-repo compile jar:jar >&2
        java -cp target/app-1.jar App
        """,
        "hello",
        COMPILE,
        MAVEN,
    ),
    "npm": Job(
        """
        export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false
        cd app; npm pack -s ../dep; npm install -s ./dep-1.0.0.tgz; npm test -s
        """,
        "42",
        TAME,
        NPM,
    ),
    "pytest": Job("pytest -q -n 2 | grep -o '[0-9]* passed'", "21 passed", (*TAME, "eval"), PYTEST),
    "pip_in_a_venv": Job(
        """
        python3 -m venv --without-pip --system-site-packages env
        env/bin/python -m pip install -q --no-index --no-build-isolation ./app
        env/bin/python -m app
        """,
        "hello",
        TAME,
        WHEEL,
    ),
    "git_history": Job(
        f"""
        {IDENTITY}; git init -q -b main .
        for i in $(seq 12); do seq $i >file$i; git add file$i; git commit -qm "Add $i"; done
        git checkout -qb topic HEAD~5; touch new; git add new; git commit -qm New
        git rebase -q main; git bisect start HEAD HEAD~10; git bisect run test ! -e file9 >&2
        git bisect reset; git gc -q --aggressive; git fsck; git rev-list --count HEAD
        """,
        "13",
        TAME,
    ),
    "git_clone_over_http": Job(
        f"""
        {IDENTITY}; git init -q -b main origin; echo hello >origin/file
        git -C origin add file; git -C origin commit -qm Add; git -C origin update-server-info
        {SERVE}
        git clone -q http://localhost:8000/origin/.git copy; cat copy/file
        """,
        "hello",
        TAME,
    ),
    "local_server_polled_until_it_is_up": Job(
        f"""
        for i in $(seq 30); do curl -s http://127.0.0.1:8000/ || true; done
        {SERVE}
        curl -s 'http://127.0.0.1:8000/data?[1-300]' | wc -c
        """,
        "300",
        TAME,
        PAGE,
    ),
    "node_cluster": Job(
        "node server.js",
        "200",
        TAME,
        {
            "server.js": """
                const cluster = require("cluster"), http = require("http");
                if (cluster.isWorker)
                    http.createServer((_, reply) => reply.end("1")).listen(8000, "127.0.0.1");
                else
                    cluster.fork().on("listening", async () => {
                        const get = () => new Promise(done => http.get("http://127.0.0.1:8000/",
                            reply => reply.on("data", done)));
                        const replies = await Promise.all(Array.from({length: 200}, get));
                        console.log(replies.join("").length);
                        cluster.disconnect();
                    });
            """
        },
    ),
    "headless_browser": Job(
        f"""
        {SERVE}
        chromium --headless --no-sandbox --disable-gpu --user-data-dir=profile \\
            --dump-dom http://localhost:8000/ | grep -o 'answer=[0-9][0-9]*'
        """,
        "answer=42",
        files=PAGE,
    ),
    "database_server": Job(
        """
        # One binary is both, and the package with the other name would start a service.
        ln -s /usr/bin/redis-check-rdb redis-server
        ./redis-server --bind 127.0.0.1 --daemonize yes --pidfile $PWD/pid --dir $PWD
        until redis-cli ping; do sleep 0.05; done
        redis-benchmark -q -c 50 -n 2000 -t incr; redis-cli bgsave
        redis-cli get counter:__rand_int__
        """,
        "2000",
        TAME,
    ),
    "sqlite": Job(
        """
        sqlite3 db 'pragma journal_mode = wal;
            create table t as select value, randomblob(200) from generate_series(1, 100000);
            delete from t where value % 2; vacuum; select count(*) from t'
        """,
        "50000",
        TAME,
    ),
    "archives": Job(
        """
        cp -r /usr/include/linux/netfilter tree
        for kind in gz xz zst; do
            tar caf tree.tar.$kind tree; mkdir $kind; tar xf tree.tar.$kind -C $kind
            diff -r tree $kind/tree
        done
        echo same
        """,
        "same",
        TAME,
    ),
    "debian_package": Job(
        "dpkg-deb --root-owner-group -b app; dpkg-deb -x app.deb out; cat out/opt/greeting",
        "hello",
        TAME,
        {
            "app/DEBIAN/control": "Package: app\nVersion: 1\nArchitecture: all\n"
            "Maintainer: test <test@example.com>\nDescription: a test\n",
            "app/opt/greeting": "hello\n",
        },
    ),
    "text_pipeline": Job(
        """
        seq 200000 | split -l 1000
        ls x* | xargs -P 32 -n 1 sh -c 'grep 7 $0 | sed s/7/x/ | tr x 7 >$0.out'
        cat x*.out | sort -n -S 1M | uniq | awk 'END { print $1 }'
        """,
        "199997",
        TAME,
    ),
    "perl_tests": Job(
        "prove -j 4 t t t t | tail -n 1",
        "Result: PASS",
        TAME,
        {"t/app.t": "use Test::More; is(`echo $_`, qq($_\\n)) for 1..50; done_testing;"},
    ),
    "tls_server": Job(
        """
        openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out cert
        openssl s_server -quiet -WWW -accept 127.0.0.1:8443 -key key -cert cert >&2 &
        until curl -s --cacert cert https://localhost:8443/data; do sleep 0.05; done
        """,
        "7",
        TAME,
        PAGE,
    ),
    "terminal_multiplexer": Job(
        """
        export SHELL=/bin/sh
        tmux -S socket new-session -d 'echo hello >said; tmux wait-for -S said; sleep 9'
        tmux -S socket wait-for said; tmux -S socket kill-server; cat said
        """,
        "hello",
    ),
    "signing_with_an_ssh_agent": Job(
        """
        ssh-keygen -q -t ed25519 -N '' -f key; echo hello >file
        ssh-agent sh -ec 'ssh-add key; rm key; ssh-keygen -Y sign -n test -f key.pub file'
        ssh-keygen -Y check-novalidate -n test -s file.sig <file | cut -d ' ' -f 1
        """,
        "Good",
    ),
    "multiprocessing": Job(
        "python3 pool.py",
        "15150",
        TAME,
        {
            "pool.py": """\
import multiprocessing

def total(method):
    with multiprocessing.get_context(method).Pool(4) as pool:
        return sum(pool.map(abs, range(-100, 0)))

if __name__ == "__main__":
    print(sum(map(total, multiprocessing.get_all_start_methods())))
"""
        },
    ),
}
