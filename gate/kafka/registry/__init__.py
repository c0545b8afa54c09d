"""A Confluent-compatible schema registry: ids for the outputs, and the schemas of Avro inputs."""
