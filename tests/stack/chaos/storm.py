"""The faults. Each proves that it struck, and returns once the pipeline publishes again."""

import math
import random
import resource
import signal
import time

from chaos.relay import KafkaRelay, Relay
from harness import kafka
from harness.crashes import FAILPOINTS
from harness.services import stopped
from harness.waiting import wait_until

TRANSACTION_TIMEOUT_MS = 5000
RECOVERY_SECONDS = 120
# Slow hand-overs, so that faults often land in them.
SLOW = ";".join(f"{point}=sleep(30)" for point in FAILPOINTS)


class Storm:
    def __init__(self, pipeline, workload, seed):
        self._pipeline = pipeline
        self._chance = random.Random(seed)
        self._topics = [pipeline.topic(subject.table) for subject in workload.subjects]
        source, broker = pipeline.config[workload.section], pipeline.config["kafka"]
        address, name = source["connect"].split("/")
        self._database, self._broker = Relay(address), KafkaRelay(broker["brokers"])
        source["connect"] = f"{self._database.address}/{name}"
        broker["brokers"] = self._broker.address
        broker["properties"] = {"transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        self._publisher = None

    def close(self):
        self._database.close()
        self._broker.close()

    def start(self):
        self._publisher = self._pipeline.start(SLOW)

    def strike(self, faults):
        """Each fault so many times, in a random order."""
        order = [fault for fault, times in faults.items() for _ in range(times)]
        self._chance.shuffle(order)
        self.start()
        self._await_progress()
        for fault in order:
            fault(self)
            self._await_progress()
        self._publisher.terminate()

    def _wait(self, condition, what):
        self._publisher.wait_until(condition, what, RECOVERY_SECONDS)

    def _await_progress(self):
        """Until each topic has gained a committed record."""
        ends = {topic: kafka.end_offsets(topic) for topic in self._topics}
        for topic, since in ends.items():
            self._wait(
                lambda topic=topic, since=since: kafka.messages(topic, settle=False, since=since),
                f"new events in {topic}",
            )

    def _next_message(self, text):
        """A condition that holds once the publisher has logged this again."""
        before = self._publisher.stderr.count(text)
        return lambda: self._publisher.stderr.count(text) > before

    def _replace_publisher(self):
        self._publisher.kill()
        self.start()

    def sigkill(self):
        # Not a wait for anything: it picks the moment.
        time.sleep(self._chance.uniform(0, 0.3))
        self._replace_publisher()

    def sigkill_in_recovery(self):
        self._replace_publisher()
        time.sleep(self._chance.uniform(0, 1.5))
        self._replace_publisher()

    def sigstop_past_the_transaction_timeout(self):
        def is_open():
            return kafka.open_partitions(self._pipeline.watermark_topic)

        refused = self._next_message("starting again"), self._next_message("giving up lane")
        while True:
            self._wait(is_open, "a transaction")
            self._publisher.signal(signal.SIGSTOP)
            began = time.monotonic()
            wait_until(lambda: not is_open(), "the broker to end the transaction")
            self._publisher.signal(signal.SIGCONT)
            # Otherwise the commit was already on its way.
            if time.monotonic() - began > TRANSACTION_TIMEOUT_MS / 2000:
                break
        self._wait(lambda: any(said() for said in refused), "the lane to be dropped")

    def broker_restart(self):
        with stopped("kafka"):
            pass

    def cut_database_connections(self):
        restarted = self._next_message("starting again")

        # Again and again, since a lane that is just being given up does not notice.
        def cut_until_noticed():
            noticed = restarted()
            if not noticed:
                self._database.cut()
            return noticed

        self._wait(cut_until_noticed, "the lane to be dropped")

    def lost_commit_reply(self):
        """The client asks again, and learns the outcome."""
        self._broker.replies_to_lose = 1
        self._wait(lambda: self._broker.replies_to_lose == 0, "a commit")

    def commit_never_confirmed(self):
        """The commit has happened, and the publisher gives up without knowing."""
        gave_up, lost = self._next_message("could not confirm a commit"), self._broker.replies_lost
        self._broker.replies_to_lose = math.inf
        self._wait(lambda: self._broker.replies_lost > lost and gave_up(), "it to give up")
        self._broker.replies_to_lose = 0

    def full_disk(self):
        """A file size limit fails the index's writes, and needs no privilege as a mount would."""
        # The limit also holds for the log, which is short only in a new process.
        self._replace_publisher()
        self._await_progress()
        pid, limits = self._publisher.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(
            pid, resource.RLIMIT_FSIZE, (len(self._publisher.stderr) + 4096, limits[1])
        )
        self._publisher.says("the key index cannot be used")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
