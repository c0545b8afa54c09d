"""`gate move`: takes a stopped embedded gate to a deployment on Kafka."""
