
# For `gate hook --unattended`. What a grant covers runs without a question, and all else waits in the console.
grants:
  - id: read-project
    agent: coder
    action: [Read, Glob, Grep]
    when: &in-project {argument: "reaches[*]", like: ["PROJECT", "PROJECT/**"]}
  # Skills and agents in .claude can bring hooks and permissions of their own.
  - id: edit-project
    agent: coder
    action: &edits [Edit, MultiEdit, Write, NotebookEdit]
    when: {argument: "reaches[*]", like: "PROJECT/**", unlike: "PROJECT/**/.claude/**"}
  - id: edit-worktrees
    agent: coder
    action: *edits
    when: {argument: "reaches[*]", like: "PROJECT/.claude/worktrees/*/**", unlike: "PROJECT/.claude/worktrees/**/.claude/**"}
  - id: plans-and-notes
    agent: coder
    action: [Read, Edit, Write]
    when:
      argument: "reaches[*]"
      like: ["CLAUDE_FOLDER/plans/*.md", "CLAUDE_FOLDER/projects/*/memory/*.md",
             "CLAUDE_TARGET/plans/*.md", "CLAUDE_TARGET/projects/*/memory/*.md"]
  - id: planning
    agent: coder
    action: [Agent, Task, ListAgents, TodoWrite, TaskCreate, TaskGet, TaskList, TaskUpdate, TaskOutput, TaskStop, ToolSearch,
             StructuredOutput, ReportFindings, EnterPlanMode]
  # Options are spelt out wherever one could write: `pytest *` would cover --basetemp, which empties a folder.
  # Tests run the project's code, which the agent can write. A sandbox, not this grant, confines that.
  - id: look-and-test
    agent: coder
    action: Bash
    when:
      - *in-project
      - {argument: dangerouslyDisableSandbox, present: false}
      - argument: command
        runs: ["cd *", pwd, "ls *", "cat *", "head *", "tail *", "wc *", "grep *",
               git status, git status --short, git diff, git diff --stat, git diff --staged, git log --oneline,
               pytest, pytest -q, pytest -x, pytest -v, "pytest tests/*", "pytest -q tests/*", "pytest tests/* -q",
               python -m pytest, python -m pytest -q, "python -m pytest tests/*", "python -m pytest -q tests/*",
               npm test, go test ./..., cargo test, make test]
