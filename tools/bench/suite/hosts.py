"""Runs programs on this host or another, each through one long-lived shell."""

import contextlib
import os
import select
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

TIMEOUT_S = 120
END = "::bench-status "


class Failure(Exception):
    """A measurement could not be made. The message is for the user."""


class Shell:
    """A bash that `command` reaches. Its jobs end when it does."""

    def __init__(self, name: str, command: Sequence[str] = ("bash",)) -> None:
        self.name = name
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                         bufsize=0, process_group=0)
        self._jobs = 0
        try:
            self.script("""scratch=$(mktemp -d); export LC_ALL=C; trap : PIPE; trap exit HUP TERM
                trap 'kill -KILL $(jobs -p) 2>/dev/null; rm -rf "$scratch"' EXIT""")
            self.scratch = self.script('echo "$scratch"').strip()
        except Failure:
            self.close()
            raise

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.close()
        self._process.stdout.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.terminate()
            self._process.wait()

    def script(self, text: str, limit_s: int = TIMEOUT_S) -> str:
        """Returns both output streams. Raises Failure unless the status is 0."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):  # The read reports it.
            self._process.stdin.write(
                f"{{ {text}\n}} 2>&1 </dev/null; echo \"{END}$?\"\n".encode())
        deadline = time.monotonic() + limit_s + 10
        received = b""
        while END.encode() not in received or not received.endswith(b"\n"):
            left = max(0, deadline - time.monotonic())
            if not select.select([self._process.stdout], [], [], left)[0]:
                raise Failure(f"{self.name}: no answer to: {text}")
            more = os.read(self._process.stdout.fileno(), 1 << 16)
            if not more:
                raise Failure(f"{self.name}: its shell could not be reached, or has ended")
            received += more
        output, _, status = received.decode(errors="replace").rpartition(END)
        if int(status) != 0:
            raise Failure(f"{self.name}: status {int(status)} from: {text}\n{output}".strip())
        return output

    def run(self, *argv: object, limit_s: int = TIMEOUT_S) -> str:
        return self.script(f"timeout {limit_s} {quote(argv)}", limit_s)

    def write(self, name: str, text: str) -> str:
        """Makes a scratch file, and returns its path."""
        path = f"{self.scratch}/{name}"
        self.script(f"printf %s {shlex.quote(text)} >{shlex.quote(path)}")
        return path

    @contextlib.contextmanager
    def start(self, *argv: object) -> Iterator["Job"]:
        """Runs a program in the background until the block ends."""
        self._jobs += 1
        job = Job(self, f"job{self._jobs}", argv)
        try:
            yield job
        finally:
            with contextlib.suppress(Failure):
                job.end()


class Job:
    """A background program that reads and prints lines. It must flush what it prints."""

    def __init__(self, shell: Shell, name: str, argv: Sequence[object]) -> None:
        self._shell = shell
        self._name = name
        self._command = quote(argv)
        pipe = f'"$scratch/{name}"'
        self.pid = int(shell.script(f"""mkfifo {pipe}.in {pipe}.out
            {self._command} <{pipe}.in &>{pipe}.out & {name}=$!
            exec {{{name}_in}}>{pipe}.in {{{name}_out}}<{pipe}.out; echo ${name}""").split()[-1])

    def expect(self, text: str, after: str = "", limit_s: int = TIMEOUT_S) -> str:
        """Sends the line `after`, if any, and returns the next line that holds `text`."""
        send = f"echo {shlex.quote(after)} >&${self._name}_in;" if after else ""
        output = self._shell.script(f"""{send}
            while IFS= read -r -t {limit_s} -u ${self._name}_out line; do
              echo "$line"; [[ $line != *{shlex.quote(text)}* ]] || break
            done""", limit_s)
        last = output.rstrip("\n").rpartition("\n")[2]
        if text not in last:
            raise Failure(f"{self._shell.name}: {self._command} never said '{text}'\n{output}")
        return last

    def tell(self, line: str) -> None:
        self._shell.script(f"echo {shlex.quote(line)} >&${self._name}_in")

    def signal(self, name: str) -> None:
        self._shell.script(f"kill -{name} {self.pid}")

    def finish(self, terminate: bool = False) -> str:
        """Waits for its end, and returns the rest of its output. Raises Failure if it fails."""
        name = self._name
        signal = f"kill ${name};" if terminate else ""
        return self._shell.script(
            f"{signal} timeout {TIMEOUT_S} cat <&${name}_out && wait ${name}")

    def end(self) -> None:
        name = self._name
        self._shell.script(f"kill -KILL ${name}; wait ${name}; exec {{{name}_in}}>&- "
                           f"{{{name}_out}}<&-")


def wait_until(condition: Callable[[], object], otherwise: str, step_s: float = 0.05) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(otherwise)
        time.sleep(step_s)


def quote(argv: Sequence[object]) -> str:
    return shlex.join(map(str, argv))


@dataclass(frozen=True)
class Host:
    shell: Shell
    address: str  # On the link that is measured.
    standby: str  # The address of the TCP standby.
    programs: str  # A directory with the layout of bazel-bin.


@dataclass(frozen=True)
class Pair:
    client: Host
    server: Host


@contextlib.contextmanager
def loopback() -> Iterator[Pair]:
    """This host as both ends."""
    with contextlib.closing(Shell("this host")) as shell:
        host = Host(shell, "127.0.0.1", "127.0.0.1", "bazel-bin")
        yield Pair(host, host)
