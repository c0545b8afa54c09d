"""Apicurio Registry, from Maven Central, behind its Confluent-compatible API."""

import subprocess
import tarfile
from contextlib import contextmanager

from tests.support.kafka import free_port, wait_until
from tests.support.needs import fetched

VERSION = "2.3.1.Final"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>test</groupId><artifactId>registry</artifactId><version>1</version></project>"""


@contextmanager
def running_apicurio(folder):
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
    flags = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all", "-DoutputDirectory=."
    download = fetched(f"apicurio-{VERSION}", "mvn", "-B", "-q", goal, *flags, files={"pom.xml": POM})
    [archive] = download.glob("*.tar.gz")
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    port, log, [program] = free_port(), folder / "log", folder.glob("*-runner.jar")
    flags = ["-XX:TieredStopAtLevel=1", "-Xmx512m", "-Dquarkus.http.host=127.0.0.1"]
    with log.open("w") as output:
        command = ["java", *flags, f"-Dquarkus.http.port={port}", "-jar", program]
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)

    def has_started():
        assert process.poll() is None, log.read_text()
        return "Listening on" in log.read_text()

    try:
        wait_until(has_started, "Apicurio to start")
        yield f"http://127.0.0.1:{port}/apis/ccompat/v6"
    finally:
        process.kill()
        process.wait()
