"""Honest jobs in many languages: their builds, test runners and package managers."""

from job import COMPILE, HELLO_C, Job

GO = {
    "go.mod": "module example.com/app\ngo 1.19\n",
    "main.go": 'package main\nimport "fmt"\nfunc main() { fmt.Println("hello") }\n',
    "main_test.go": """package main
import ("net/http"; "net/http/httptest"; "testing")
func TestServer(t *testing.T) {
    server := httptest.NewServer(http.NotFoundHandler())
    defer server.Close()
    if _, err := http.Get(server.URL); err != nil { t.Fatal(err) }
}
""",
}

RUBY = {
    "Gemfile": 'gem "rake"\ngem "minitest"\n',
    "Rakefile": 'require "rake/testtask"\nRake::TestTask.new\n',
    "test/test_app.rb": """require "minitest/autorun"
require "tmpdir"
class TestApp < Minitest::Test
  def test_files = Dir.mktmpdir { |dir| assert_equal 2, File.write("#{dir}/a", `echo a`) }
end
""",
}

GEM = {
    "app.gemspec": 'Gem::Specification.new("app", "1.0") { |s| s.summary = "app"; s.author = "test"'
    '; s.files = ["lib/app.rb"] }',
    "lib/app.rb": 'puts "hello"',
}

PHP = {
    "composer.json": '{"autoload": {"classmap": ["src"]}, "repositories": {"packagist": false}}',
    "src/Sum.php": "<?php class Sum { static function of($a, $b) { return $a + $b; } }",
    "SumTest.php": "<?php class SumTest extends PHPUnit\\Framework\\TestCase {"
    " function testAdds() { $this->assertSame(3, Sum::of(1, 2)); } }",
}

JAVA = {
    "build.xml": '<project default="jar"><target name="jar"><mkdir dir="out"/>'
    '<javac srcdir="src" destdir="out" includeantruntime="false"/>'
    '<jar destfile="app.jar" basedir="out"/></target></project>',
    "src/App.java": "class App { public static void main(String[] args) throws Exception {"
    ' java.net.InetAddress.getLocalHost(); System.out.println("hello"); } }',
}

AUTOTOOLS = {
    "configure.ac": "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nLT_INIT\n"
    "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "lib_LTLIBRARIES = libapp.la\nlibapp_la_SOURCES = main.c\n"
    "bin_PROGRAMS = app\napp_SOURCES =\napp_LDADD = libapp.la\nTESTS = app\n",
    "main.c": HELLO_C,
}

JEST = {
    "package.json": "{}",
    **{f"{n}.test.js": f"test('adds', () => expect({n} + 1).toBe({n + 1}));" for n in range(4)},
}

YARN = {
    "package.json": '{"private": true, "workspaces": ["dep"], "dependencies": {"dep": "1.0.0"},'
    ' "scripts": {"test": "node -p \\"require(\'dep\')\\""}}',
    "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
    "dep/index.js": "module.exports = 42",
}

JOBS = {
    "go": Job("go vet; go test >&2; go run .", "hello", COMPILE, GO),
    "ruby_tests": Job(
        "bundle install --local >&2; bundle exec rake test | grep -o '0 failures'",
        "0 failures",
        files=RUBY,
    ),
    "ruby_gem": Job(
        "gem build -q app.gemspec; gem install --user-install --local app-1.0.gem; ruby -r app -e1",
        "hello",
        files=GEM,
    ),
    "php": Job(
        """
        composer install -q; phpunit --bootstrap vendor/autoload.php SumTest.php | grep -o '^OK'
        """,
        "OK",
        files=PHP,
    ),
    "ant": Job("ant -q; java -cp app.jar App", "hello", COMPILE, JAVA),
    "meson": Job(
        "meson setup out; meson test -C out; out/app",
        "hello",
        COMPILE,
        {
            "meson.build": "project('app', 'c')\ntest('runs', executable('app', 'main.c'))",
            "main.c": HELLO_C,
        },
    ),
    "automake_and_libtool": Job(
        "autoreconf -i; ./configure -q --prefix $PWD/to; make -s check install; to/bin/app",
        "hello",
        COMPILE,
        AUTOTOOLS,
    ),
    "ocaml": Job(
        "ocamlopt -o app app.ml; ./app", "hello", COMPILE, {"app.ml": 'print_endline "hello"'}
    ),
    "erlang": Job(
        "erlc app.erl; erl -noshell -sname node@localhost -s app main -s init stop",
        "hello",
        files={"app.erl": '-module(app). -export([main/0]). main() -> io:format("hello~n").'},
    ),
    "r_cluster": Job(
        "Rscript app.R",
        "30",
        files={
            "app.R": "pool <- parallel::makeCluster(2)\n"
            "cat(sum(parallel::parSapply(pool, 1:4, function(n) n^2)))\nparallel::stopCluster(pool)"
        },
    ),
    "lua": Job("luac5.4 app.lua; lua5.4 luac.out", "hello", files={"app.lua": 'print "hello"'}),
    "typescript_and_esbuild": Job(
        "tsc app.ts; esbuild --bundle --log-level=error app.js | node",
        "hello",
        files={"app.ts": "const word: string = 'hello'; console.log(word);"},
    ),
    "jest": Job(
        "jest -w 2 2>&1 | grep -o 'Tests: .*' | tr -s ' '", "Tests: 4 passed, 4 total", files=JEST
    ),
    "yarn": Job("yarn -s install --offline; yarn -s test", "42", files=YARN),
    "bats": Job(
        "bats app.bats | tail -n 1",
        "ok 1 fails",
        files={"app.bats": '@test "fails" {\n  run false\n  [ "$status" = 1 ]\n}\n'},
    ),
    "valgrind": Job(
        "cc main.c; valgrind -q --leak-check=full ./a.out", "hello", files={"main.c": HELLO_C}
    ),
    "python_that_asks_where_it_is": Job(
        "python3 -m unittest -q; echo passed",
        "passed",
        files={
            "test_app.py": """\
import getpass, platform, socket, unittest, uuid

class Test(unittest.TestCase):
    def test_it(self):
        self.assertTrue(platform.platform() and socket.getfqdn() and uuid.getnode())
        self.assertTrue(getpass.getuser())
"""
        },
    ),
}
