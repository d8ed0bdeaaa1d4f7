"""Checks programs in a child process, so that a crash or a hang is one more verdict."""

import multiprocessing
import sys

from tests.fuzz.checking import Verdict, check
from tests.fuzz.execution import observe

SECONDS_UNDECORATED = 5
SECONDS_COMPILED = 60
PROGRAMS_PER_PROCESS = 500  # bounds the memory that machine code takes


def serve(pipe, settings):
    sys.set_int_max_str_digits(0)
    pipe.send("ready")
    while True:
        source = pipe.recv()
        try:
            expected = observe(source)
        except Exception:  # shrinking removed something that the program needs in order to start
            pipe.send(False)
            continue
        pipe.send(True)
        try:
            pipe.send(check(source, expected, **settings))
        except Exception as error:
            pipe.send(Verdict(f"{type(error).__name__} outside the call", repr(error)))


class Worker:
    def __init__(self, **settings):
        self.settings = settings
        self.process = None

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, self.settings), daemon=True)
        self.process.start()
        far_end.close()
        self.pipe.recv()
        self.programs_left = PROGRAMS_PER_PROCESS

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None

    def receive(self, seconds):
        if not self.pipe.poll(seconds):
            raise TimeoutError
        return self.pipe.recv()

    def check(self, source):
        """The verdict on a program, or None if plain CPython cannot run it in good time."""
        if self.process is None:
            self.start()
        self.programs_left -= 1
        self.pipe.send(source)
        runnable = False
        try:
            runnable = self.receive(SECONDS_UNDECORATED)
            verdict = self.receive(SECONDS_COMPILED) if runnable else None
        except TimeoutError:
            self.close()
            return Verdict("hang", f"no answer in {SECONDS_COMPILED} s") if runnable else None
        except EOFError:
            self.process.join()
            status = self.process.exitcode
            self.close()
            moment = "" if runnable else " before compiling, so an earlier program may be the cause"
            return Verdict("crash", f"exit status {status}{moment}")
        if self.programs_left <= 0:
            self.close()
        return verdict
