"""The gate on Kafka: a Faust application around a transactional loop."""
