# Merge these keys into LiteLLM's config.yaml. The client then gets nothing that the gate has not released.
# `include: [gate.yaml]` does the same, but replaces any router_settings of your own.
guardrails:
  - guardrail_name: metagate
    litellm_params:
      guardrail: generic_guardrail_api
      api_base: os.environ/GATE_URL
      api_key: os.environ/GATE_TOKEN
      default_on: true
      # LiteLLM and the gate both get this block, so the gate can refuse settings under which it cannot hold.
      additional_provider_specific_params: &settings
        mode: [pre_call, post_call]
        streaming_buffer_until_moderated: true
        timeout: 300  # seconds; a review must come within them
      <<: *settings

# LiteLLM shows a guardrail no call in OpenAI's deprecated form, so the model is offered no tool in that form.
router_settings:
  default_litellm_params:
    additional_drop_params: [functions, function_call]
