# Fill in the image, the brokers, policy.yaml and server.yaml's --url, create the Secrets (docs/guides/deployment.md), and then:
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, server.yaml]
images:
  - {name: metagate, newName: registry.example.com/metagate, newTag: 0.2.0}
# A generated name holds a hash of the content, so a change here restarts the workers one by one.
configMapGenerator:
  - name: gate-policy
    files: [policy.yaml]
  - name: gate-settings
    literals:
      - GATE_BOOTSTRAP=kafka.example.com:9093
      - GATE_SECURITY_PROTOCOL=SASL_SSL
      - GATE_SASL_MECHANISM=SCRAM-SHA-512
      - GATE_TLS_CA_FILE=/etc/gate/kafka/ca.crt
      - GATE_LOG_FORMAT=json
