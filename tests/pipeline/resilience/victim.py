"""Runs a command in a process of its own, which is stopped just before its n-th change to the disk."""

import itertools
import multiprocessing
import os
import pty
import resource
import signal
import sys
import threading

CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link"}

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tests.warm_up"])


def run_victim(arguments, folder, *, stop_at=None, how=signal.SIGKILL, largest_file=None, typed=""):
    """Returns the exit code, the number of changes below `folder`, and what the terminal showed."""
    changes, (ours, theirs) = _CONTEXT.Value("i", 0, lock=False), _CONTEXT.Pipe()
    settings = (
        [str(argument) for argument in arguments],
        str(folder),
        stop_at,
        how,
        largest_file,
        typed,
        changes,
        theirs,
    )
    process = _CONTEXT.Process(target=_victim, args=settings)
    process.start()
    theirs.close()
    shown = b""
    try:
        while True:
            shown += ours.recv_bytes()
    except (EOFError, OSError):
        process.join()
    return process.exitcode, changes.value, shown.decode(errors="replace")


def _victim(arguments, folder, stop_at, how, largest_file, typed, changes, pipe):
    from sgh_build.cli import main

    master, terminal = pty.openpty()
    os.write(master, typed.encode())
    sys.stdin, sys.stdout, sys.stderr = (os.fdopen(os.dup(terminal), mode, buffering=1) for mode in "rww")
    os.close(terminal)
    relay = threading.Thread(target=_relay, args=(master, pipe), daemon=True)
    relay.start()
    numbers = itertools.count(1)

    def watch(event, details):
        writes = event == "open" and isinstance(details[2], int) and details[2] & os.O_CREAT
        # Removing a tree names each file relative to its folder.
        ours = (event in CHANGES or writes) and (
            str(details[0]).startswith(folder) or not str(details[0]).startswith("/")
        )
        if ours and not (event == "os.mkdir" and os.path.isdir(details[0])):  # noqa: PTH112
            changes.value = number = next(numbers)
            if number == stop_at:
                os.kill(os.getpid(), how)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(watch)
    try:
        main(arguments, prog_name="sgh-build")
    finally:
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            stream.close()
        relay.join(5)


def _relay(master, pipe):
    try:
        while chunk := os.read(master, 65536):
            pipe.send_bytes(chunk)
    except OSError:  # how Linux says that the other end has closed
        return
