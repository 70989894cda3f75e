"""Kill and freeze workers and the driver at random moments, and start rival fits.

Every fit must give the reference votes or a clear error, within a bounded time. For a long run:

    python tests/chaos.py FIRST_SEED N_ROUNDS
"""

import json
import os
import random
import select
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from processes import python, slow_classifier, votes_of, wait_until

import rpdask
from rpdask.clusters import launcher
from rpdask.execution.fingerprints import digest

SECONDS_TO_ANSWER = 5  # Shortened, so that a round with a frozen worker does not take a minute.
SECONDS_FOR_A_FIT = 150
IN_USE = "in use by another run"


def fit(seed, checkpoint=None, seconds_a_block=0, n_jobs=None):
    """Return a digest of the votes, or the message of the error."""
    options = {"random_state": seed, "checkpoint": checkpoint, "n_jobs": n_jobs}
    try:
        return digest(votes_of(slow_classifier(seconds_a_block, n_blocks=30, **options)))
    except RuntimeError as error:
        return str(error)


def serve():
    """Be the driver: do a fit for each line of input."""
    launcher.SECONDS_TO_ANSWER = SECONDS_TO_ANSWER
    with rpdask.open_cluster(workers=2):
        print("ready", flush=True)
        for line in sys.stdin:
            print(json.dumps(fit(*json.loads(line), seconds_a_block=0.15)), flush=True)


class Chaos:
    """A driver with two workers, and the things that can befall them."""

    def __init__(self, folder):
        self.log = Path(folder, "driver.log")
        self.checkpoint = Path(folder, "fit.checkpoint")
        self.driver = None
        self.seen = set()
        self.counts = Counter()

    def play(self, seed, blows=None):
        """Fit once under a few random blows, and check the outcome."""
        self.seed = seed
        self.rng = random.Random(seed)
        if self.rng.random() < 0.5:  # Otherwise it holds the records of other fits.
            self.checkpoint.unlink(missing_ok=True)
        blows = blows or self.rng.choices(BLOWS, k=self.rng.randint(1, 3))
        self.has_rival = False
        self.begin()
        for blow in blows:
            time.sleep(self.rng.uniform(0, 0.9))
            blow(self)
            self.counts[blow.__name__] += 1
        expected = fit(seed, n_jobs=1)
        outcome = json.loads(self.read())
        if self.has_rival and IN_USE in outcome:
            self.counts["driver refused"] += 1
        else:
            assert outcome == expected, (seed, outcome, self.log.read_text()[-3000:])
        assert fit(seed, self.checkpoint, n_jobs=1) == expected, seed

    def begin(self):
        if self.driver is None:
            with self.log.open("a") as log:
                self.driver = python("import chaos; chaos.serve()", stdin=-1, stderr=log)
            assert self.read() == "ready\n", self.log.read_text()[-3000:]
        print(json.dumps([self.seed, str(self.checkpoint)]), file=self.driver.stdin, flush=True)

    def read(self):
        has_spoken = select.select([self.driver.stdout], [], [], SECONDS_FOR_A_FIT)[0]
        assert has_spoken, f"round {self.seed} hangs:\n{self.log.read_text()[-3000:]}"
        return self.driver.stdout.readline()

    def workers(self):
        children = psutil.Process(self.driver.pid).children()
        self.seen.update(children)
        return sorted(children, key=lambda child: child.pid)

    def signal_a_worker(self, number):
        worker = self.rng.choice(wait_until(self.workers))
        with suppress(psutil.NoSuchProcess):
            worker.send_signal(number)

    def kill_a_worker(self):
        self.signal_a_worker(signal.SIGKILL)

    def freeze_a_worker(self):
        self.signal_a_worker(signal.SIGSTOP)

    def freeze_the_driver(self):
        os.kill(self.driver.pid, signal.SIGSTOP)
        time.sleep(self.rng.uniform(0, 1.5 * SECONDS_TO_ANSWER))
        os.kill(self.driver.pid, signal.SIGCONT)

    def kill_the_driver(self):
        self.end()
        self.begin()

    def start_a_rival(self):
        self.has_rival = True
        seed = self.rng.choice([self.seed, self.seed + 10**6])
        outcome = fit(seed, self.checkpoint, n_jobs=1)
        assert IN_USE in outcome or outcome == fit(seed, n_jobs=1), (self.seed, outcome)
        self.counts["rival refused"] += IN_USE in outcome

    def delete_the_checkpoint(self):
        self.checkpoint.unlink(missing_ok=True)
        self.start_a_rival()

    def end(self):
        """Kill the driver, and check that each worker leaves once it is able to."""
        if self.driver is None:
            return
        os.kill(self.driver.pid, signal.SIGSTOP)  # So that it starts no worker that we miss.
        self.workers()
        with self.driver:
            self.driver.kill()
        self.driver = None
        for worker in self.seen:
            with suppress(psutil.NoSuchProcess):
                worker.resume()
        wait_until(lambda: not any(map(is_alive, self.seen)))
        self.seen.clear()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


BLOWS = [
    Chaos.kill_a_worker,
    Chaos.freeze_a_worker,
    Chaos.freeze_the_driver,
    Chaos.kill_the_driver,
    Chaos.start_a_rival,
    Chaos.delete_the_checkpoint,
]

if __name__ == "__main__":
    first, n_rounds = map(int, sys.argv[1:])
    with TemporaryDirectory() as folder:
        chaos = Chaos(folder)
        try:
            for seed in range(first, first + n_rounds):
                began = time.monotonic()
                chaos.play(seed)
                print(f"Round {seed} passed in {time.monotonic() - began:.0f} s.", flush=True)
        finally:
            chaos.end()
    print(dict(chaos.counts))
