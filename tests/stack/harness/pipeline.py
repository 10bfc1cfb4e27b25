"""A highwater configuration of a test's own: run it, and read what it published."""

import json
import secrets

from harness import kafka
from harness.process import Process
from harness.promises import fold
from harness.services import setting


class Pipeline:
    def __init__(self, directory, tables, source, **top_level):
        self.name = f"test_{secrets.token_hex(6)}"
        self.directory = directory
        # Tests may change this between runs: it is written out for each one.
        self.config = {
            "name": self.name,
            # Publishers of other tests run at the same time.
            "listen": "127.0.0.1:0",
            **top_level,
            **source,
            "kafka": {"brokers": setting("KAFKA_BROKERS")},
            "schema_registry": {"url": setting("SCHEMA_REGISTRY_URL")},
            "table": [{"name": table.qualified, **table.settings} for table in tables],
        }
        [self._section] = source
        self._processes = []

    def as_reader(self):
        """Log in as the stand-in's second user, who has only what the test grants."""
        self.config[self._section]["user"] = "reader"
        return self

    def reconfigure(self, table, **settings):
        """Change the table's [[table]] for later runs."""
        [section] = [found for found in self.config["table"] if found["name"] == table.qualified]
        section |= table.configured(**settings).settings

    def spawn(self, *arguments, **environment):
        """Start the binary with exactly these arguments."""
        self._processes.append(Process(arguments, self.directory, environment))
        return self._processes[-1]

    def write_config(self):
        """To a new file, since a command that has just started may be reading the last one."""
        file = self.directory / f"{self.name}.{secrets.token_hex(4)}.toml"
        file.write_text(_toml(self.config))
        return file

    def command(self, *arguments, **environment):
        """Start a command on this configuration."""
        return self.spawn("-c", self.write_config().name, *arguments, **environment)

    def start(self, failpoints=""):
        return self.command("run", FAILPOINTS=failpoints)

    def start_listening(self):
        """Start a publisher, and wait until other commands can tell that it runs."""
        publisher = self.start()
        publisher.wait_until(lambda: kafka.has_members(f"{self.name}.publishers"), "its group")
        return publisher

    def once(self):
        """Catch up, successfully."""
        return self.command("run", "--once").succeeds()

    def news(self, table):
        """Catch up, and return the events that this added."""
        ends = kafka.end_offsets(self.topic(table))
        self.once()
        return self.events(table, since=ends)

    def refuses(self):
        """Try to catch up, and return the error with its remedy."""
        return self.command("run", "--once").fails()

    def topic(self, table):
        return table.settings.get("topic", f"{self.name}.{table.qualified}")

    @property
    def watermark_topic(self):
        return f"{self.name}.watermarks.default"

    def records(self, table, **how):
        """Events and tombstones. `how` is as for `kafka.messages`."""
        return kafka.records(self.topic(table), **how)

    def events(self, table, **how):
        return [record for record in self.records(table, **how) if record.value is not None]

    def mirrors(self, table):
        """Whether a consumer's copy would now equal the table."""
        return fold(self.records(table)) == table.rows()

    def clean_up(self):
        for process in self._processes:
            if process.running:
                process.kill()
            # pytest shows this when the test has failed.
            print(f"$ highwater {' '.join(process.arguments)}\n{process.stderr}")
        kafka.delete_topics(f"{self.name}.")


def _toml(settings, path=""):
    text, sections = "", ""
    for name, value in settings.items():
        if isinstance(value, dict):
            sections += f"\n[{path}{name}]\n{_toml(value, f'{path}{name}.')}"
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            for item in value:
                sections += f"\n[[{path}{name}]]\n{_toml(item, f'{path}{name}.')}"
        else:
            text += f"{name if name.isidentifier() else json.dumps(name)} = {json.dumps(value)}\n"
    return text + sections
