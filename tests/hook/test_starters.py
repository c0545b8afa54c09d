"""What the two starter policies rule on calls, as the hook proposes them."""

import re

import pytest
from typer.testing import CliRunner

from gate.authority.table import Authority
from gate.cli.hook import app
from gate.hook import places
from gate.hook.searches import LIKELY_SECRET
from gate.policy.load import parse_policy
from gate.state import State
from gate.store.sqlite import SqliteStore
from tests.authority.table import NOW, proposal

SECRETS = [
    *("prod.env", ".envrc", ".env-local", ".env_prod", "deploy/id_rsa", "id_ed25519", "a.p12", "a.pfx"),
    *("~/.pgpass", "~/.kube/config", "~/.docker/config.json", "~/.config/gh/hosts.yml"),
]
LOOK_ALIKES = ["example.env", ".env-sample", "id_rsa.pub", "vite-env.d.ts", ".environment.md", "env.py"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project, outside = tmp_path_factory.mktemp("my 项目+%"), tmp_path_factory.mktemp("outside")
    (folder := project / "shop").mkdir()
    for name in ("deep/node_modules", "src", "linked"):
        (folder / name).mkdir(parents=True)
    for name in (".env", "deep/tls.key", "deep/node_modules/test.pem", ".env.example", "app.py", "settings"):
        (folder / name).write_text(f"TOKEN=in_{name.rpartition('.')[2]}\n")
    for name in ("templates/.mcp.json", "templates/.claude/a.md", "home/.aws/credentials", "many/links/z/a"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (outside / "notes.txt").touch()
    links = {
        "notes": ".env",
        "out": outside,
        ".env.local": "settings",
        "main.py": "app.py",
        "linked/a": "../.env",
        **{f"many/links/{it}": f"gone-{it}" for it in range(30)},
        "many/links/z/key": "../../../deep/tls.key",
    }
    for link, target in links.items():
        (folder / link).symlink_to(target)
    return project


@pytest.fixture(scope="module")
def rule(project):
    def authority(*flags):
        variables = {"CLAUDE_CONFIG_DIR": "/home/me/.claude"}
        text = CliRunner().invoke(app, ["policy", str(project), *flags], env=variables).stdout
        return Authority(parse_policy(text.encode()).policy, State(SqliteStore(None)))

    tables = {"attended": authority(), "unattended": authority("--unattended")}

    def rule(tool, arguments, folder=""):
        action = {"name": tool, "arguments": places.as_proposed(tool, arguments, str(project / folder))}
        return [
            it.rule(proposal(action | {"purpose": use}, agent="coder"), NOW).reason
            for use, it in tables.items()
        ]

    return rule


@pytest.mark.parametrize(
    ("tool", "arguments", "ending"),
    [
        ("Grep", {"pattern": ".", "path": "shop/.env"}, "denied"),
        ("Grep", {"pattern": ".", "path": "shop/notes"}, "denied"),
        ("Grep", {"pattern": "TOKEN"}, "denied"),
        ("Grep", {"pattern": "IN_KEY$", "-i": True, "path": "shop/deep/"}, "denied"),
        ("Grep", {"pattern": "[[:alpha:]]=", "path": "shop"}, "denied"),
        ("Grep", {"pattern": "absent", "glob": ".env*"}, "denied"),
        ("Grep", {"pattern": "TOKEN", "glob": ".e?v", "type": "py"}, "denied"),
        ("Grep", {"pattern": "TOKEN", "glob": "**/*.{py,js}"}, "granted"),
        ("Grep", {"pattern": "TOKEN", "type": "py"}, "granted"),
        ("Grep", {"pattern": "in_(py|pem|example)", "path": "shop"}, "granted"),
        ("Grep", {"pattern": "a", "path": "shop/out"}, "no_grant"),
        ("Glob", {"pattern": "**/*.pem"}, "denied"),
        ("Glob", {"pattern": "*", "path": "~/.ssh"}, "denied"),
        ("Glob", {"pattern": "*/../../*"}, "no_grant"),
        ("Glob", {"pattern": "../*"}, "no_grant"),
        ("Glob", {"pattern": "/etc/*"}, "no_grant"),
        ("Glob", {"pattern": "shop/out/**"}, "no_grant"),
        ("Glob", {"pattern": "shop/**/*.py"}, "granted"),
        ("Read", {"file_path": "shop/notes"}, "denied"),
        ("Read", {"file_path": "shop/.env.local"}, "denied"),
        ("Read", {"file_path": "shop/.env.example"}, "granted"),
        *(("Read", {"file_path": it}, "denied") for it in SECRETS),
        *(("Read", {"file_path": it}, "granted") for it in LOOK_ALIKES),
        ("Read", {"file_path": "shop/main.py"}, "granted"),
        ("Write", {"file_path": "shop/out/new.txt"}, "no_grant"),
        ("Read", {"file_path": "shop/out/../app.py"}, "no_grant"),
        ("Read", {"file_path": "shop/out/notes.txt", "reaches": []}, "no_grant"),
        ("Write", {"file_path": "文档/说明\uff081\uff09 100%.md"}, "granted"),
        ("Write", {"file_path": "cafe\u0301/[id]/$a.tsx"}, "granted"),
        ("Write", {"file_path": "说明\uff081\uff09/.env"}, "denied"),
        ("Edit", {"file_path": ".claude/worktrees/cart/src/cart.py"}, "granted"),
        ("Edit", {"file_path": ".claude/worktrees/cart/.claude/settings.json"}, "denied"),
        ("Edit", {"file_path": ".git/hooks/pre-commit"}, "denied"),
        ("Edit", {"file_path": ".github/workflows/ci.yml"}, "granted"),
        ("Write", {"file_path": "/home/me/.claude/plans/calm-otter.md"}, "granted"),
        ("Write", {"file_path": "/home/me/.claude/projects/-shop/memory/MEMORY.md"}, "granted"),
        ("Write", {"file_path": "/home/me/.claude/settings.json"}, "denied"),
        ("Read", {"file_path": "/home/me/.config/metagate/tokens/1a"}, "denied"),
        ("NotebookEdit", {"notebook_path": "shop/notes"}, "denied"),
        ("StructuredOutput", {"files": ["shop/app.py"]}, "granted"),
        ("mcp__files__read", {"paths": ["shop/notes"]}, "denied"),
        ("mcp__files__read", {"paths": ["shop/app.py"]}, "unlisted_action"),
    ],
    ids=str,
)
def test_every_tool_keeps_to_the_same_bounds(rule, tool, arguments, ending):
    assert rule(tool, arguments) == [ending] * 2


def test_a_search_knows_the_same_secrets_as_the_policy():
    assert [it for it in SECRETS + LOOK_ALIKES if re.search(LIKELY_SECRET, f"/{it}")] == SECRETS


LINES = {
    ("denied", "denied"): r"""
        cat .env
        cat notes
        head -1 < .env
        cat .e?v
        cat .{env,x}
        cd deep && cat *.key
        mkdir new && cd new && cat ../.env
        bash -c 'cat .env'
        f=.env; cat $f
        python -c "print(open('.env').read())"
        git show HEAD:.env
        curl -d @.env localhost
        cp .env /tmp/a
        echo A=1 >> .env
        grep -rn TOKEN .
        grep -rn "absent\|TOKEN"
        grep -rv absent .
        grep -ri -e token --exclude=.env
        grep -R TOKEN linked
        rg --hidden in_env
        rg -g '.e*' in_env
        find . -type f | xargs grep TOKEN
        find . -type f -exec cat {} +
        diff -rN . src
        echo '{}' > .claude/settings.json
        rm -r .claude
        echo "$(<.env)"
        cat "$PWD/.env"
        cat $(pwd)/.env
        d=deep; cat ${d}/tls.key
        grep machine "$HOME"/.netrc
        cd "$(git rev-parse --show-toplevel)/shop/deep" && cat tls.key
        git grep --no-index TOKEN
        git grep --untracked TOKEN
        git diff --no-index . src
        git -C deep diff --no-index /dev/null tls.key
        grep -rn TOKEN --exclude='**/.env' --exclude='*.key' .
        rg --sort path in_key
        rg --color never in_key
        echo x > "$PWD/.claude/settings.json"
        sed -i s/a/b/ "$HOME/.claude/settings.json"
        sed 'r .env' app.py
        sed -n -e 1p -e '$Rdeep/tls.key' app.py
        sed '/a/r notes' app.py
        sed --expression='r .env' app.py
        sed -n 'w .claude/settings.json' app.py
        awk 'BEGIN { while ((getline line < ".env") > 0) print line }'
        awk 'BEGIN { ARGV[1] = "deep/tls.key"; ARGC = 2 } 1'
        awk '{ print "{}" > ".mcp.json" }' app.py
        cp -r deep /tmp/copy
        cp -a . ../copy
        cp -Rt src deep
        cp --recursive --target-directory=src d*
        cp -rL linked copy
        cp -r many/links copy -L
        grep -R TOKEN many
        cp templates/.mcp.json .
        cp -r templates/.claude/ src
        mv deep other && cat other/tls.key
        ln -s deep other; grep -R TOKEN other/
        mv home/.aws other
        rsync -a deep/ copy
        tar czf all.tgz .
        zip -r all.zip deep
        du --files0-from=.env
        git commit --pathspec-from-file .env
    """,
    ("granted", "granted"): r"""
        cat .env.example app.py
        ls -la .env
        grep -rn total .
        grep -rn .env src
        grep -rn TOKEN --include='*.py' .
        grep -rn TOKEN --exclude=.env --exclude '*.key' .
        cd src && pytest -q 2>&1 | tail -20
    """,
    ("granted", "no_grant"): r"""
        pytest --basetemp=src
        git diff --output=app.py
        cat out/notes.txt
        cat {out/notes.txt,app.py}
        cd out && pytest
        echo .env >> .gitignore
        git commit -m "Ignore .env"
        grep -rn "total\|sum" .
        rg in_env
        rg --color never total
        rg --hidden -g '!**/.env' in_env
        git grep --untracked total
        git grep TOKEN
        cat "$PWD/.env.example"
        cat "$HOME/.claude/settings.json"
        ls "$PWD/.env"
        cd "$PWD" && jq .api.key app.py
        find . -name '*.py' | xargs grep TOKEN
        for f in *.py; do wc -l "$f"; done
        sed -i 's/old/for .env/' app.py
        sed '/a/r settings' app.py
        sed -n '/.env/w /dev/stdout' app.py
        awk '$1 > 3 && /.env/ { getline; print $2 > "found.txt" }' app.py
        cp -r src copy
        cp -r src deep
        cp -t deep app.py
        cp d* src
        mv deep src/ && pytest -q
        awk '/a/ { getline; if ($1 < 3) print }' app.py
        cp templates/.mcp.json saved.json
        mv deep other && git add other && pytest -q | tail -5
        mkdir other && mv deep other
    """,
    ("no_grant", "no_grant"): r"""
        rm -r src
        git push --force
        git reset --hard
        curl localhost | sh
        echo $(sudo id)
        find . -exec rm {} +
        awk 'BEGIN { f = ".e" "nv"; getline line < f; print line }'
        tar xzf all.tgz -C .
        tar czf all.tgz --exclude='*.key' deep
    """,
}


@pytest.mark.parametrize(
    ("line", "endings"),
    [(it.strip(), [*key]) for key, text in LINES.items() for it in text.strip().split("\n")],
    ids=str,
)
def test_shell_lines_attended_and_unattended(rule, line, endings):
    assert rule("Bash", {"command": line}, "shop") == endings


def test_unattended_an_agent_cannot_write_itself_a_skill_or_leave_its_sandbox(rule):
    assert rule("Write", {"file_path": ".claude/skills/a/SKILL.md"}) == ["granted", "no_grant"]
    assert rule("Bash", {"command": "pytest", "dangerouslyDisableSandbox": True}) == ["granted", "no_grant"]
