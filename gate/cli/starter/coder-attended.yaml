  # The grants below are too wide to stand without Claude Code's own prompts.
  - {id: not-for-unattended-use, action: [Bash, Read, Edit, Write], purpose: unattended}

# A grant means that the gate has no objection: Claude Code still asks wherever it would without the gate.
# For what no grant covers, it asks you in any case.
grants:
  - id: project-files
    agent: coder
    purpose: attended
    action: [Read, Glob, Grep, Edit, MultiEdit, Write, NotebookEdit]
    when:
      argument: "reaches[*]"
      like: ["PROJECT", "PROJECT/**", "/tmp/claude-*/**", "/private/tmp/claude-*/**",
             "CLAUDE_FOLDER/plans/**", "CLAUDE_FOLDER/projects/**", "CLAUDE_FOLDER/skills/**", "CLAUDE_FOLDER/plugins/**",
             "CLAUDE_TARGET/plans/**", "CLAUDE_TARGET/projects/**", "CLAUDE_TARGET/skills/**", "CLAUDE_TARGET/plugins/**"]
  - id: the-clients-own-tools
    agent: coder
    purpose: attended
    action: [Agent, Task, ListAgents, SendMessage, TodoWrite, TaskCreate, TaskGet, TaskList, TaskUpdate, TaskOutput, TaskStop,
             ToolSearch, StructuredOutput, ReportFindings, EnterPlanMode, ExitPlanMode, EnterWorktree, ExitWorktree, AskUserQuestion,
             Skill, LSP, WebFetch, WebSearch, ListMcpResourcesTool, ReadMcpResourceTool, ScheduleWakeup, CronList]
  - id: everyday-commands
    agent: coder
    purpose: attended
    action: [Bash, Monitor]
    when:
      argument: "commands[*]"
      runs: [
        # Looking
        "cd *", pwd, "ls *", "tree *", "cat *", "head *", "tail *", "nl *", "wc *", "grep *", "egrep *", "rg *", "find *", "sed *",
        "awk *", "sort *", "uniq *", "cut *", "tr *", "diff *", "cmp *", "comm *", "column *", "jq *", "file *", "stat *", "du *",
        "df *", "od *", "echo *", "printf *", "which *", "type *", "command -v *", "basename *", "dirname *", "realpath *",
        "readlink *", "test *", "read *", "seq *", "sleep *", "date *", "uname *", "ps *", "id *", whoami, "true", "false", ":",
        "sha256sum *", "md5sum *", "xargs grep *", "xargs wc *", "xargs ls *", "find * -exec grep * +", "find * -exec grep * ;",
        # Single files, and what a build leaves behind
        "mkdir *", "touch *", "cp *", "mv *", "tee *", "chmod +x *", "rmdir *", "rm *.*", "rm *.* *.*", "rm *.* *.* *.*",
        "rm -f *.*", "rm -f *.* *.*",
        "rm -rf build", "rm -rf dist", "rm -rf __pycache__", "rm -rf .pytest_cache", "rm -rf node_modules",
        # Git, short of what publishes or discards work
        "git status *", "git diff *", "git log *", "git show *", "git blame *", "git grep *", "git ls-files *", "git rev-parse *",
        "git rev-list *", "git merge-base *", "git describe *", "git shortlog *", "git reflog", "git check-ignore *", "git remote -v",
        "git config --get *", "git branch *", "git tag *", "git add *", "git mv *", "git commit *", "git fetch *", "git switch *",
        "git checkout -b *", "git stash", "git stash list", "git stash pop", "git worktree list", "git --version",
        "git --no-pager diff *", "git --no-pager log *", "git --no-pager show *", "git -C * status *", "git -C * diff *",
        "git -C * log *", "gh pr view *", "gh pr list *", "gh pr diff *", "gh pr checks *", "gh issue view *", "gh issue list *",
        "gh run view *", "gh run list *",
        # Building and testing
        "python *", "python3 *", "pytest *", ".venv/bin/* *", "source .venv/bin/activate", "uv run *", "uv sync *", "poetry run *",
        "pip list *", "pip show *", "tox *", "ruff *", "mypy *", "black *", "node *", "npm test *", "npm run *", "npm ci", "npm ls *",
        "pnpm test *", "pnpm run *", "yarn test *", "yarn run *", "npx tsc *", "npx jest *", "npx vitest *", "npx eslint *",
        "npx prettier *", "tsc *", "go build *", "go test *", "go vet *", "go run *", "gofmt *", "cargo build *", "cargo check *",
        "cargo test *", "cargo clippy *", "cargo fmt *", "make *", "mvn test *", "./gradlew test *", "dotnet build *", "dotnet test *"]
