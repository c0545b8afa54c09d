apiVersion: v2
name: metagate
description: The gate between an AI agent and the world, on your own Kafka.
version: 0.2.0
appVersion: 0.2.0
