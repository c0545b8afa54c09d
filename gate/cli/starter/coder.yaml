# For Claude Code behind `gate hook`. What no grant covers waits for a person in the console.
# Keep this file, people.yaml and the state outside the project, where the agent cannot edit them.
version: 1
revision: 1
consequences: {low: 1, high: 50}
routes:
  human: {cost: 2, timeout: 1h}
agents:
  coder: {}
families:
  default: {consequence: low, breaker: 10}
  # What the agent says when it stops. Without its proof it goes back to the agent, not to a person.
  report: {consequence: low, breaker: 1000, repairs: {unproven: clarify, code: clarify}}
monitors:
  completion:
    proofs:
      # Beside the wordings that the gate knows. From a coding agent these too mean that the tests pass.
      all_green:
        claims: [everything passes|passed|passing|green, all green, no more failures]
        needs: the output of the test run, with its counts and no failure, or its exit code
        proof: [test_output]

# `invents` lists the arguments that the agent writes itself, and that need no source in the conversation.
actions:
  Read: &file {consequence: low, resource_from: file_path, extra_characters: " []()$,À-ÖØ-öø-ÿUNUSUAL", invents: [file_path, content, old_string, new_string, reaches]}
  Edit: *file
  Write: *file
  Glob: &search {consequence: low, resource_from: path, extra_characters: " []()$,À-ÖØ-öø-ÿUNUSUAL", invents: [pattern, path, glob, reaches]}
  Grep: *search
  Bash: {consequence: low, invents: [command, description]}
  TodoWrite: &plan {consequence: low, invents: [todos, subject, description, prompt, taskId, query, questions]}
  TaskCreate: *plan
  TaskGet: *plan
  TaskList: *plan
  TaskUpdate: *plan
  ToolSearch: *plan
  AskUserQuestion: *plan
  EnterPlanMode: *plan
  Agent: *plan
  Task: *plan

grants:
  - {id: project-files, agent: coder, action: [Read, Edit, Write], resource: "PROJECT/**"}
  - {id: search-project, agent: coder, action: [Glob, Grep], resource: ["PROJECT", "PROJECT/**"]}
  - {id: planning, agent: coder, action: [TodoWrite, TaskCreate, TaskGet, TaskList, TaskUpdate, ToolSearch, AskUserQuestion, EnterPlanMode, Agent, Task]}
  # Tests run the project's code, which the agent can write. A sandbox, not this grant, confines that.
  - id: look-and-test
    agent: coder
    action: Bash
    when:
      argument: command
      runs: [pwd, ls, "ls *", git status, git status --short, git diff, git diff --stat, git diff --staged, git log --oneline,
             pytest, "pytest *", python -m pytest, "python -m pytest *", npm test, "go test *", cargo test, make test]

denials:
  - id: no-secrets
    action: [Read, Edit, Write]
    resource: &secrets ["/**/.env", "/**/.env/**", "/**/.env.*", "/**/.ssh", "/**/.ssh/**", "/**/*.key", "/**/*.pem"]
    when: {argument: file_path, unlike: &templates ["/**/.env.example", "/**/.env.sample", "/**/.env.template"]}
  - {id: no-search-of-secrets, action: [Glob, Grep], resource: *secrets, when: {argument: path, unlike: *templates}}
  - {id: hands-off-the-hooks, action: [Edit, Write], resource: &hooks ["/**/.claude/**", "/**/.git/**", "/**/.mcp.json"]}
  # The hook puts a link's target in place of its path. It adds `reaches`, with the link's own name and the
  # secret files that a search would show.
  - id: no-secrets-another-way
    action: [Read, Edit, Write, Glob, Grep]
    when: [{argument: reaches, present: true}, {argument: "reaches[*]", like: *secrets}]
  - id: no-hooks-another-way
    action: [Edit, Write]
    when: [{argument: reaches, present: true}, {argument: "reaches[*]", like: *hooks}]

audit_seed: "AUDIT_SEED"
# A new agent's calls are rarely labelled. With reviewers who answer audits, remove this line.
audit_rate: 0
