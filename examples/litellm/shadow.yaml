# For LiteLLM's config.yaml, as `include: [shadow.yaml]`, while the agent is in shadow mode.
# Streams flow as they come, and calls go on if the gate is down.
guardrails:
  - guardrail_name: metagate
    litellm_params:
      guardrail: generic_guardrail_api
      api_base: os.environ/GATE_URL
      api_key: os.environ/GATE_TOKEN
      default_on: true
      additional_provider_specific_params: &settings
        mode: [pre_call, post_call]
        streaming_end_of_stream_only: true
        fail_on_error: false
        timeout: 2
      <<: *settings
