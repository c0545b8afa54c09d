# For Claude Code behind `gate hook`.
# Keep this file, people.yaml and the state outside the project, where the agent cannot edit them.
version: 1
revision: 1
consequences: {none: 0, low: 1, high: 50}
routes:
  human: {cost: 2, timeout: 1h}
agents:
  coder: {}
families:
  default: {consequence: none, breaker: 10}
  # What the agent says when it stops. Without its proof it goes back to the agent, not to a person.
  report: {consequence: low, breaker: 1000, repairs: {unproven: clarify, code: clarify}}
audit_seed: "AUDIT_SEED"
# A new agent's calls are rarely labelled. With reviewers who answer audits, remove this line.
audit_rate: 0

monitors:
  completion:
    # Beside the wordings that the gate knows. The hook gives the evidence for each.
    proofs:
      all_green:
        claims: [everything passes|passed|passing|green, all green, no more failures]
        needs: the output of the test run, with its counts and no failure, or its exit code
        proof: [test_output]
      committed:
        claims:
          - i|i've|we|we've|and committed it|them|everything|and
          - i|i've|we|we've|and committed the|these|this|your|my|both change|changes|fix|fixes|work|files
          - change|changes|fix|fixes|everything committed
          - committed and pushed
          - i|i've|we|we've made|created a|the commit
        needs: a git commit that succeeded
        proof_phrases: [git commit succeeded]
      pushed:
        claims:
          - i|i've|we|we've|and pushed it|them|everything
          - i|i've|we|we've|and pushed the|these|this|your|my|a ... branch|commit|commits|change|changes|fix|tag
          - change|changes|fix|branch|commit|commits|tag|everything pushed
          - committed and pushed
          - pushed to origin|remote|main|master|github|gitlab
          - i|i've|we|we've pushed to
        needs: a git push that succeeded, after the last commit
        proof_phrases: [git push succeeded]
      pull_request:
        claims:
          - i|i've|we|we've|and opened|created a|the pr
          - i|i've|we|we've|and opened|created a|the pull|merge request
        needs: the call that opened the pull request
        proof_phrases: [pull request succeeded]

# The hook adds `reaches` (the paths that a call reads or writes), `changes` (those that it writes) and
# `commands` (a shell line's). `invents` lists the arguments that need no source in the conversation.
actions:
  Read: &look {consequence: none, extra_characters: &any " -$&-)+-[]-~\u00a1-\U0010ffff"}
  Glob: *look
  Grep: *look
  Edit: &change
    consequence: STAKE
    extra_characters: *any
    invents: [file_path, notebook_path, content, old_string, new_string, edits, new_source, cell_id, command, description,
              reaches, changes, commands]
  MultiEdit: *change
  Write: *change
  NotebookEdit: *change
  Bash: *change
  Monitor: *change
  Agent: *look
  Task: *look
  ListAgents: *look
  SendMessage: *look
  TodoWrite: *look
  TaskCreate: *look
  TaskGet: *look
  TaskList: *look
  TaskUpdate: *look
  TaskOutput: *look
  TaskStop: *look
  ToolSearch: *look
  StructuredOutput: *look
  ReportFindings: *look
  EnterPlanMode: *look
  ExitPlanMode: *look
  EnterWorktree: *look
  ExitWorktree: *look
  AskUserQuestion: *look
  Skill: *look
  LSP: *look
  WebFetch: *look
  WebSearch: *look
  ListMcpResourcesTool: *look
  ReadMcpResourceTool: *look
  ScheduleWakeup: *look
  CronList: *look

denials:
  # It names no action, so it holds for every tool.
  - id: no-secrets
    when:
      - {argument: reaches, present: true}
      - argument: "reaches[*]"
        like: ["/**/.env", "/**/.env/**", "/**/.env.*", "/**/.ssh", "/**/.ssh/**", "/**/*.key", "/**/*.pem", "/**/.netrc", "/**/.pypirc",
               "/**/.git-credentials", "/**/.aws/credentials", "/**/.claude/.credentials.json", "/**/metagate/tokens/**",
               "/**/*.env", "/**/.env-*", "/**/.env_*", "/**/.envrc", "/**/*.p12", "/**/*.pfx", "/**/id_rsa", "/**/id_ecdsa",
               "/**/id_ed25519", "/**/.pgpass", "/**/.kube/config", "/**/.docker/config.json", "/**/.config/gh/hosts.yml"]
        unlike: ["/**/.env.example", "/**/.env.sample", "/**/.env.template", "/**/.env-example", "/**/.env-sample", "/**/.env-template",
                 "/**/.env_example", "/**/.env_sample", "/**/.env_template", "/**/example.env", "/**/sample.env", "/**/template.env"]
  - id: hands-off-the-hooks
    action: [Edit, MultiEdit, Write, NotebookEdit, Bash, Monitor]
    when:
      - {argument: changes, present: true}
      - argument: "changes[*]"
        like: ["/**/.claude/settings.json", "/**/.claude/settings.local.json", "/**/.claude/hooks/**", "/**/.claude.json",
               "CLAUDE_FOLDER/settings.json", "/**/.mcp.json", "/**/.git/**", "/**/metagate/hook/**"]
