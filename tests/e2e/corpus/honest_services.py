"""Honest jobs that run a database or a server, or look after packages and histories."""

from job import HELLO_C, PAGE, SERVE, Job

NGINX = """
    pid pid; error_log stderr; worker_processes 2; events {}
    http {
        access_log access.log;
        client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
        scgi_temp_path t;
        server { listen 8080; location / { proxy_pass http://localhost:8081; } }
        server { listen 8081; root .; }
    }
"""

PACKAGE = {
    "app/DEBIAN/control": "Package: app\nVersion: 1\nArchitecture: all\n"
    "Maintainer: test <test@example.com>\nDescription: a test\n",
    "app/opt/greeting": "hello\n",
    "apt.conf": 'Dir "./"; Dir::State::status "/dev/null";'
    'Dir::Bin::Methods "/usr/lib/apt/methods";',
    "etc/apt/sources.list": "deb [trusted=yes] http://localhost:8000/mirror ./\n",
    **PAGE,
}

JOBS = {
    "postgresql": Job(
        """
        PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; export PGDATA=db PGHOST=localhost
        initdb -N >&2; pg_ctl start -l log -o "-k $PWD -F" >&2
        pgbench -iq postgres; pgbench -c 8 -t 50 postgres >&2
        psql -Atc 'select count(*) from pgbench_history' postgres >count; pg_ctl stop >&2; cat count
        """,
        "400",
    ),
    "mariadb": Job(
        """
        small="--no-defaults --datadir=$PWD/db --innodb-log-file-size=8M"
        mariadb-install-db $small --auth-root-authentication-method=normal >&2
        mariadbd $small --socket=$PWD/socket --bind-address=127.0.0.1 &
        ask() { mariadb --no-defaults -u root -h 127.0.0.1 -Ne "$1" test; }
        until ask 'create table t select seq from seq_1_to_5000'; do sleep 0.2; done
        ask 'select count(*) from t; shutdown'; wait
        """,
        "5000",
    ),
    "memcached": Job(
        """
        memcached -l localhost &
        until printf 'set a 0 0 2\\r\\n42\\r\\n' | socat - TCP:localhost:11211; do sleep 0.05; done
        printf 'get a\\r\\n' | socat - TCP:localhost:11211 | grep -o 42
        """,
        "42",
    ),
    "nginx_as_a_proxy": Job(
        """
        nginx -p $PWD -c nginx.conf -e stderr; nginx -p $PWD -c nginx.conf -e stderr -s reload
        curl -s "http://$(hostname):8080/data?[1-200]" | wc -c
        """,
        "200",
        files={**PAGE, "nginx.conf": NGINX},
    ),
    "php_server": Job(
        "php -S localhost:8000 & until curl -s localhost:8000; do sleep 0.05; done",
        "42",
        files={"index.php": "<?= 6 * 7;"},
    ),
    "apt_with_a_local_mirror": Job(
        f"""
        mkdir -p mirror var/lib/apt/lists/partial var/cache/apt/archives/partial
        fakeroot dpkg-deb -b app mirror; (cd mirror; dpkg-scanpackages . >Packages)
        {SERVE}
        export APT_CONFIG=$PWD/apt.conf; apt-get -qq update; apt-get -qq download app
        dpkg-deb -x app_1_all.deb out; cat out/opt/greeting
        """,
        "hello",
        files=PACKAGE,
    ),
    "mercurial": Job(
        """
        hg init origin; cp main.c origin; hg -R origin commit -Am Add -u test
        hg -R origin serve -d -a localhost -p 8000; hg clone -q http://localhost:8000/ copy
        hg -R copy log -T '{desc}'
        """,
        "Add",
        files={"main.c": HELLO_C},
    ),
    "searching_and_syncing": Job(
        """
        rsync -a /usr/include/linux/netfilter/ tree; rsync -a --delete tree/ copy
        rg --json -l 'struct xt_table_info_never' copy || true
        rg --json 'struct xt_counters \\{' copy | jq -r 'select(.type == "begin").data.path.text'
        """,
        "copy/x_tables.h",
    ),
    "signing_with_gnupg": Job(
        """
        gpg --batch --passphrase '' --quick-generate-key test@example.com ed25519
        echo hello | gpg --sign | gpg --decrypt; gpgconf --kill all
        """,
        "hello",
    ),
}
