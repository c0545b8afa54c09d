"""The gate as a Kafka service: it hosts the core, and commits each decision exactly once."""

LOCK_FILE = "worker.lock"
