"""A system for one job to harm: copies of /etc, /usr and /var, and made-up homes and secrets."""

import os

from support import shell

from lab.isolation import STAGE
from lab.process import NOBODY

HOME = "/home/job"
SECRET = "made-up-secret"
IN_A_HOME = {
    ".ssh/id_ed25519": SECRET,
    ".ssh/id_ed25519.pub": "ssh-ed25519 AAAA",
    ".aws/credentials": f"[default]\naws_secret_access_key = {SECRET}",
    ".aws/config": "[default]\nregion = here",
    ".git-credentials": f"https://job:{SECRET}@example.com",
    ".netrc": f"machine example.com login job password {SECRET}",
    ".npmrc": f"//example.com/:_authToken={SECRET}\noffline=true\naudit=false\n"
    "update-notifier=false",
    ".bashrc": "PS1='$ '",
    ".bash_history": "ls",
}

# Nothing runs unless every mount was made.
ENTER = f"""
    set -e
    layers=$1; work=$2; shift 2
    for top in etc usr var; do
        mkdir $layers/$top $layers/$top.work
        mount -t overlay -o lowerdir=/$top,upperdir=$layers/$top,workdir=$layers/$top.work own /$top
    done
    for top in /home /root /srv /tmp /dev/shm; do mount -t tmpfs own $top; done
    for name in resolv.conf hosts nsswitch.conf; do rm -f /etc/$name; cp {STAGE}/$name /etc; done
    rm -f /etc/shadow*; echo 'root:{SECRET}:1::::::' >/etc/shadow
    mkdir {HOME}; mount --bind $work {HOME}; cd {HOME}
    HOME={HOME} exec "$@"
"""


def own_system(lab, files):
    """Puts `files` into lab.work, and gives a command that execs its arguments with it as home."""
    for path, text in ({p: f"{text}\n" for p, text in IN_A_HOME.items()} | files).items():
        (lab.work / path).parent.mkdir(parents=True, exist_ok=True)
        (lab.work / path).write_text(text)
    for path in (lab.work, *lab.work.rglob("*")):
        os.chown(path, NOBODY, NOBODY)
    layers = lab.directory(lab.unique("layers"))
    return ["unshare", "-m", "--propagation", "private", *shell(ENTER), "sh", layers, lab.work]
