"""Checks programs in a child process, so that a crash or a hang is one more verdict."""

import gc
import multiprocessing
import signal
import sys

from tests.fuzz.checking import Verdict, check

#: Of the child's processor time, so that a busy machine shows no hang.
SECONDS_UNDECORATED, SECONDS_COMPILED = 2, 20
PROGRAMS_PER_PROCESS = 2000  # bounds the memory that machine code takes


def serve(pipe, disabled_passes):
    sys.set_int_max_str_digits(0)
    gc.set_threshold(50_000)
    while True:
        make, *arguments = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, SECONDS_UNDECORATED)
        try:
            program = make(*arguments)
        except Exception as error:
            pipe.send(error)
            continue
        pipe.send(program.source)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_COMPILED)
        try:
            pipe.send(check(program, disabled_passes))
        except Exception as error:
            pipe.send(Verdict(program.source, f"{type(error).__name__} outside the call", repr(error)))


class NotRunnable(Exception):
    """Plain CPython cannot start the program, or finish it in good time."""


class Worker:
    def __init__(self, disabled_passes=frozenset()):
        self.disabled_passes = disabled_passes
        self.process = None

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, self.disabled_passes), daemon=True)
        self.process.start()
        far_end.close()
        self.programs_left = PROGRAMS_PER_PROCESS

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None

    def check(self, make, *arguments):
        """The verdict on the program `make(*arguments)`."""
        if self.process is None:
            self.start()
        self.programs_left -= 1
        self.pipe.send((make, *arguments))
        source = ""
        try:
            source = self.pipe.recv()
            if isinstance(source, Exception):
                raise NotRunnable(repr(source))
            verdict = self.pipe.recv()
        except EOFError:
            return self._after_death(source)
        if self.programs_left <= 0:
            self.close()
        return verdict

    def _after_death(self, source):
        self.process.join()
        status = self.process.exitcode
        self.close()
        if status != -signal.SIGPROF:
            moment = "" if source else " before compiling, so an earlier program may be the cause"
            return Verdict(source, "crash", f"exit status {status}{moment}")
        if not source:
            raise NotRunnable("too slow undecorated")
        return Verdict(source, "hang", f"no answer in {SECONDS_COMPILED} s")
