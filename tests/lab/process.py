"""A child process whose output can be read at any time."""

import fcntl
import os
import subprocess

from .waiting import PATIENCE, wait_until

ROOT = 0
NOBODY = 65534


def words(argv):
    return [str(word) if isinstance(word, (int, float)) else word for word in argv]


def lingering(*argv):
    """The command, then a long sleep: an offender that ends early has not been seen to die."""
    return ["sh", "-c", f'"$@"; exec sleep {PATIENCE // 2}', "sh", *argv]


class Capture:
    """Output in a memfd, which never fills, needs no reader and is no disk growth."""

    def __init__(self):
        self._fd = os.memfd_create("output")
        self._text = ""
        fcntl.fcntl(self._fd, fcntl.F_SETFL, os.O_APPEND)

    def fileno(self):
        return self._fd

    def text(self):
        if self._fd is not None:
            data = os.pread(self._fd, os.fstat(self._fd).st_size, 0)
            self._text = data.decode(errors="surrogateescape")
        return self._text

    def close(self):
        if self._fd is not None:
            self.text()
            os.close(self._fd)
            self._fd = None


class Process(subprocess.Popen):
    def __init__(self, argv, **options):
        self._out, self._err = Capture(), Capture()
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._out, "stderr": self._err}
        super().__init__(words(argv), **{**streams, "start_new_session": True, **options})

    def __repr__(self):
        return f"<status {self.returncode}, out {self.out[-1000:]!r}, err {self.err[-2000:]!r}>"

    @property
    def out(self):
        return self._out.text()

    @property
    def err(self):
        return self._err.text()

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def alive(self):
        return self.poll() is None

    def finish(self, patience=PATIENCE):
        self.wait(patience)
        return self

    def succeed(self):
        assert self.finish().returncode == 0, self
        return self

    def wait_for_output(self, text):
        wait_until(lambda: text in self.out or not self.alive, f"the output {text!r}")
        assert text in self.out, self
        return self

    def tell(self, text="\n"):
        """Write to a process that was started with stdin=PIPE."""
        self.stdin.write(text.encode())
        self.stdin.flush()

    def close(self):
        self.kill()
        self.wait()
        for file in (self._out, self._err, self.stdin, self.stdout):
            if file:
                file.close()
        return self
