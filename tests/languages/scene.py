"""One agent, its shop, and the example's processes in one language."""

import json
import os
import subprocess
from decimal import Decimal

from aiokafka import AIOKafkaProducer, TopicPartition

from tests.kafka.secure_broker import password_of
from tests.support.kafka import DEADLINE_SECONDS, ROOT, wait_until
from tests.support.play import review

PROGRAMS = {
    "java": "java -jar examples/java/target/vouchers.jar",
    "typescript": "node examples/typescript/dist/main.js",
}
QUICK_JVM = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
ROLES = {"propose": "agent", "verify": "worker", "execute": "executor"}


def voucher(amount, resource="customer/41", name="issue_voucher", **fields):
    action = {"name": name, "resource": resource, "amount": amount}
    return {"family": "vouchers", "confidence": 0.99, "action": action, **fields}


class Scene:
    def __init__(self, secured, language, agent, shop, folder):
        self.kafka, self.agent, self.shop = secured.kafka, agent, shop
        self._secured, self._language, self._folder, self._processes = secured, language, folder, []

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            print(f"--- {process.args[-1]}\n{process.output.read_text()}{process.log.read_text()[-5000:]}")

    def start(self, command, *arguments, settings=(), key="right.key", **variables):
        """It logs in over TLS as the user of its role, who has only the ACLs that the guide names."""
        base = self._folder / str(len(self._processes))
        config, output, log = (base.with_suffix(it) for it in (".config", ".out", ".log"))
        config.write_text(self._login(ROLES[command], dict(settings)))
        environment = {
            "PATH": os.environ["PATH"],
            "GATE_BOOTSTRAP": self._secured.listener("SASL_SSL")["bootstrap"],
            "GATE_PREFIX": self.kafka.prefix,
            "GATE_AGENT": self.agent,
            "GATE_KEY_FILE": self._secured.folder / key,
            "KAFKA_CONFIG": config,
            "SHOP_URL": self.shop.url,
        }
        with output.open("w") as out, log.open("w") as errors:
            process = subprocess.Popen(
                [*PROGRAMS[self._language].split(), command, *arguments],
                cwd=ROOT,
                env=environment | QUICK_JVM | variables,
                stdout=out,
                stderr=errors,
            )
        process.output, process.log = output, log
        self._processes.append(process)
        return process

    def propose(self, text):
        """By the example. Returns its exit code and the ending that it printed."""
        process = self.start("propose", text)
        code = process.wait(DEADLINE_SECONDS)
        return code, json.loads(process.output.read_bytes(), parse_float=Decimal)

    def send(self, topic, message):
        self.kafka.send(topic, {"agent": self.agent, **message}, key=self.agent.encode())

    def checked(self, id, proposal, route):
        """Proposes and passes the check in place of the example. Returns the decision that follows."""
        self.send("proposals", {"id": id, **proposal})
        link = {"decision_id": self.decision("verify", id)["decision_id"], "worker": "tests"}
        self.send("results", {"id": f"check-{id}", **link, "status": "done", "correct": True})
        return self.decision(route, id)

    def release(self, id, proposal):
        return self.checked(id, proposal, "answer")

    def approve(self, request):
        self.send("reviews", review(request))
        return self.decision("answer", request["proposal_id"])

    def decision(self, route, id):
        """Only the gate's records have the proposal's id as their key."""

        def found():
            values = (json.loads(it.value) for it in self.kafka.records(route) if it.key == id.encode())
            return next((it for it in values if it["agent"] == self.agent), None)

        return wait_until(found, f"{id} on {route}")

    def effect(self, id, status, by="executor"):
        about = {"kind": "effect", "agent": self.agent, "proposal_id": id}
        return self.kafka.wait_for("receipts", **about, status=status, reported_by=by)[0]

    def statuses(self, decision):
        """What the example has said about this decision, whether or not the gate took it."""
        results = self.kafka.read("results")
        return [it["status"] for it in results if it["decision_id"] == decision["decision_id"]]

    def abort(self, values):
        """Writes each value to every partition of `answer`, in a transaction that is rolled back."""

        async def write():
            arguments = self.kafka.settings.client_arguments()
            async with AIOKafkaProducer(transactional_id=self.agent, **arguments) as producer:
                for value in values:
                    await producer.begin_transaction()
                    for partition in range(self.kafka.partitions):
                        data = json.dumps(value).encode()
                        await producer.send_and_wait(self.kafka.prefix + "answer", data, partition=partition)
                    await producer.abort_transaction()

        self.kafka.run(write())

    def wait_for_the_executor(self):
        """Until it has committed its offset for everything that is on `answer`."""
        ends = {
            TopicPartition(self.kafka.prefix + "answer", it.partition): it.offset
            for it in self.kafka.records("answer")
        }
        group = f"{self.kafka.prefix}clients.executor.answer.{self.agent}.vouchers"

        def has_finished():
            offsets = self.kafka.run(self.kafka.admin.list_consumer_group_offsets(group))
            return all(log in offsets and offsets[log].offset > last for log, last in ends.items())

        wait_until(has_finished, "the executor's offsets")

    def _login(self, user, settings):
        authority, password = self._secured.folder / "ca.crt", password_of(user)
        settings |= {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}
        if self._language == "typescript":
            login = {"ssl.ca.location": str(authority), "sasl.username": user, "sasl.password": password}
            return json.dumps(settings | login)
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        settings |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": authority}
        settings["sasl.jaas.config"] = f'{module} required username="{user}" password="{password}";'
        return "".join(f"{name}={value}\n" for name, value in settings.items())
