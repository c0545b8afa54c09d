"""Clients that share no code with the gate: librdkafka, and Kafka's own console producer."""

import json
import subprocess

from tests.client.test_conventions import TRACE, binary, structured
from tests.support.kafka import require_java, wait_until
from tests.support.needs import fetched, require_module

CODECS = ("gzip", "snappy", "lz4", "zstd")
# Denied, so that it ends at once; long, so that a producer finds it worth compressing.
DATA = {
    "agent": "shop-assistant",
    "text": "Grüße. " * 200,
    "action": {"name": "issue_voucher", "resource": "customer/staff-1", "amount": 1},
}
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>metagate</groupId><artifactId>kafka-tools</artifactId><version>1</version>
<dependencies><dependency>
<groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>4.4.0</version>
</dependency></dependencies></project>"""


def test_confluent_kafka_with_each_codec_and_framing(running):
    require_module("confluent_kafka")
    from confluent_kafka import Consumer, Producer

    def framed(data):
        return b"\0\0\0\0\x2a" + json.dumps(data).encode(), []

    sent = set()
    for codec in CODECS:
        producer = Producer({"bootstrap.servers": running.bootstrap, "compression.type": codec})
        for mode in (binary, structured, framed):
            sent.add(id := f"{codec}-{mode.__name__}")
            value, headers = mode(DATA | {"id": id})
            producer.produce(
                running.prefix + "proposals", value, id, headers=[*headers, ("traceparent", TRACE)]
            )
        assert producer.flush(100) == 0
    settings = {
        "group.id": running.prefix,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
    }
    consumer, got = Consumer({"bootstrap.servers": running.bootstrap, **settings}), {}
    consumer.subscribe([running.prefix + "declined"])

    def has_all():
        got.update({it.key().decode(): it for it in consumer.consume(100, 0.2) if not it.error()})
        return sent <= got.keys()

    try:
        wait_until(has_all, lambda: f"{sent - got.keys()}: {running.read('dead-letter')}")
    finally:
        consumer.close()
    for id in sent:
        assert json.loads(got[id].value())["proposal"] == DATA | {"id": id}
        assert got[id].headers() == [("traceparent", TRACE.encode())]


def test_the_java_console_producer(running):
    require_java()
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
    folder = fetched(
        "kafka-tools-4.4.0", "mvn", "-B", "-q", "-DoutputDirectory=jars", goal, files={"pom.xml": POM}
    )
    java = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Dfile.encoding=UTF-8",
        "-cp",
        f"{folder}/jars/*",
    ]
    options = ["--bootstrap-server", running.bootstrap, "--topic", running.prefix + "proposals"]
    # Java frames snappy differently from librdkafka.
    options += ["--compression-codec", "snappy", "--reader-property", "parse.headers=true"]
    value, headers = binary(DATA, id="from-java")
    line = b",".join(b"%s:%s" % (name.encode(), it) for name, it in headers) + b"\t" + value + b"\n"
    command = [*java, "org.apache.kafka.tools.ConsoleProducer", *options]
    done = subprocess.run(command, input=line, capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr
    [decision] = running.wait_for("declined", proposal_id="from-java")
    assert decision["proposal"] == DATA | {"id": "from-java"}
