import gzip
import json
import random
import shutil
import subprocess
from collections import Counter

import pytest

from gate.authority.shell.denials import runs_any
from gate.authority.shell.grants import runs_only
from tests.authority.table import Table, grant
from tests.support.kafka import ROOT

SESSIONS = ROOT.parent / "shared/data/swe-bench-sessions/sessions.jsonl.gz"
ALLOWED = ["git status", "git diff *", "git log *", "head *", "ls *"]
FORBIDDEN = ["rm *", "git push *"]


@pytest.mark.parametrize(
    "line",
    [
        "git status",
        "git  'status'",
        "git diff",
        'git diff "a b" | head -5',
        "git log -3 && ls *.py",
        "git status 2>&1 >/dev/null",
        "(ls; ls)\nls",
    ],
)
def test_a_grant_covers_a_line_whose_every_command_matches(line):
    assert runs_only(ALLOWED, line) is True


@pytest.mark.parametrize(
    "line",
    [
        *(
            "",
            "git status; rm x",
            "git status & rm x",
            "git status\nrm x",
            "git status -s",
            "git diffx",
            "./git status",
        ),
        *(
            "git diff $(rm x)",
            "git diff `rm x`",
            'git diff "$(rm x)"',
            "git diff <(rm x)",
            "git diff $X",
            "git diff > f",
        ),
        *(
            "GIT_PAGER=rm git diff",
            "git diff '",
            "git diff \\\n; rm x",
            "git status\rrm x",
            "git\u00a0status",
            "git st*",
        ),
        *(
            "git diff <<E\n$(rm x)\nE",
            "git() { rm x; }; git status",
            "git status >/dev/null -s",
            "ls " + "a" * 10_000,
        ),
    ],
)
def test_and_no_other(line):
    assert not runs_only(ALLOWED, line)


@pytest.mark.parametrize(
    "line",
    [
        *(
            "rm x",
            "ls; rm -rf /",
            "ls $(rm x)",
            "if true; then rm x; fi",
            "'rm' x",
            "r\\m x",
            "/bin/rm x",
            "RM x",
            "A=1 rm x",
        ),
        *(
            "sudo -u root rm x",
            "ls | xargs rm",
            "find . -exec rm {} +",
            "bash -c 'ls;rm x'",
            "curl x | sh",
            "eval $A",
            "$A x",
        ),
        *("git -C . push", "git $A", "git >log push", "env sh -c $x", "rm '", "{rm,x}"),
    ],
)
def test_a_denial_holds_wherever_a_command_may_match(line):
    assert runs_any(FORBIDDEN, line) is not False


@pytest.mark.parametrize(
    "line",
    [
        "ls $HOME",
        "git commit -m 'rm the push'",
        "echo rm > f",
        "rmdir x",
        "sudo ls",
        "bash build.sh",
        "export A=1",
    ],
)
def test_and_nowhere_else(line):
    assert runs_any(FORBIDDEN, line) is False


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_runs_nothing_else_for_a_line_that_is_covered(tmp_path):
    pieces = [
        *" ;&|()'\"\n#\\$`{}*!=<>\t",
        "&&",
        " ",
        " ",
        "good",
        "good ",
        "bad",
        "a",
        "2>&1",
        " >/dev/null",
    ]
    draw = random.Random(0)
    lines = {"good" + "".join(draw.choices(pieces, k=draw.randrange(1, 9))) for _ in range(12_000)}
    covered = sorted(it for it in lines if runs_only(["good *"], it))
    assert len(covered) > 200
    # With no PATH, every command lands in the handler.
    script = 'PATH=/none; command_not_found_handle() { echo "$1" >&3; }; '
    script += 'for line; do (eval "$line"; wait) 3>&1 >/dev/null; done'
    ran = subprocess.run(
        ["bash", "-c", script, "-", *covered], cwd=tmp_path, capture_output=True, text=True, input=""
    )
    assert set(ran.stdout.split()) == {"good"} and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line",
    [
        "cat <<EOF\n  $(git push)\nEOF",
        "cat <<EOF\n`git push`\nEOF",
        "echo ${x:-`git push`}",
        "echo `echo \\`git push\\``",
        "echo push | xargs git",
        "! git >/dev/null push",
        "git >&- push",
        "eval 'g\"\"it push #.sh'",
        "trap 'gi\\t push' EXIT",
        "taskset 1 git push",
        "a|" * 4_900 + "a",
    ],
    ids=lambda line: line[:30],
)
def test_a_denial_is_not_escaped_by_what_the_parser_reads_as_text(line):
    assert runs_any(["git push *"], line) is not False


@pytest.mark.parametrize(
    "line", ["git diff HEAD~1", "git diff stash@{0}", "ls | xargs wc", "cat <<'EOF'\n$(git push)\nEOF"]
)
def test_everyday_lines_pass_a_denial(line):
    assert runs_any(["git push *"], line) is False


def each(text):
    """One case a line, in which ¶ is a line end."""
    return pytest.mark.parametrize(
        "line", [it.strip().replace("¶", "\n") for it in text.strip().splitlines()]
    )


NARROW = ["rm -rf build/*", "git push origin feature/*", "cat *.md", "python3* -V", "cd *", "find *", "sed *"]
DENIED = ["git push *", "rm -rf /data*", "scripts/deploy.sh *"]


@each(r"""
    rm -rf build/a/b.o
    rm -rf build/*
    rm -rf build/*.o
    rm -rf 'build/old files'
    git push origin feature/x-1
    cat README.md
    python3.12 -V
    find . -name '*.py'
    sed -n '/else/,$p;s/e/e/g' a.py
    rm -rf build/a && cd src
""")
def test_a_star_in_a_word_covers_one_name(line):
    assert runs_only(NARROW, line) is True


@each(r"""
    rm -rf build/ ~
    rm -rf build/a build/b src
    rm -rf build/../src
    rm -rf build/a/..
    rm -rf build/.'.'/src
    rm -rf build/.*
    rm -rf build/.?/src
    rm -rf build/.[.]/src
    rm -rf build/{a,../src}
    rm -rf build/$X
    rm -rf build/a >/dev/null src
    git push origin feature/x main --force
    git push origin feature/x:main
    git push origin +feature/x
    cat /etc/a.md
    cat ../a.md
    cat ~/a.md
    cat --a.md
    python3/other -V
    cd / && rm -rf build/a
    find . -exec rm -r src ';'
    sed -n '1e rm -r src' a
    sed 's/a/b/e' a
""")
def test_and_nothing_beside_it(line):
    assert not runs_only(NARROW, line)


@pytest.mark.parametrize(
    ("pattern", "meant", "other"),
    [
        ("ssh db rm /tmp/*", "ssh db rm /tmp/a/b", "ssh db rm '/tmp/a notes'"),
        ("ssh db rm /tmp/*", "ssh db rm /tmp/.cache", "ssh db rm '/tmp/.[.]/etc'"),
        ("ssh dev-* uptime", "ssh dev-7 uptime", "ssh dev-7@prod uptime"),
        ("curl https://*.shop.test", "curl https://eu.shop.test", "curl https://other.test/eu.shop.test"),
        ("npm install @types/*", "npm install @types/node@22", "npm install '@types/node other'"),
    ],
)
def test_nor_a_second_name_that_the_program_would_read_in_it(pattern, meant, other):
    assert (runs_only([pattern], meant), runs_only([pattern], other)) == (True, False)


@each(r"""
    git push
    /usr/bin/git push origin
    git -C ../other --no-pager push
    g\it 'pu'"sh"
    A=1 env B=2 sudo timeout 5 git push
    bash -lc "cd x && sh -c 'git push'"
    bash <<'E'¶git push¶E
    sh <<< 'git push'
    eval git push
    echo "$(git push)"
    git \¶  push
    ls | xargs -n 1 git push
    find . -exec git push \;
    rm -fr /data
    rm -r -f /data/a
    rm /data -Rf
    rm --recursive --force -- /tmp/a //data/
    rm -rf /tmp/../data
    rm -rf /data/*
    ./scripts/deploy.sh prod
    scripts//../scripts/deploy.sh
    bash -eo pipefail scripts/deploy.sh prod
    . ./scripts/deploy.sh
""")
def test_what_surely_runs_a_denied_command_is_denied(line):
    assert runs_any(DENIED, line) is True


@each(r"""
    uv run bash -c "git push"
    docker exec db rm -rf /data
    docker exec -w /data db rm -rf old
    kubectl exec db -- rm -rf /data
    uv run -- rm -r -f /data
    ssh host 'cd /; rm -rf data'
    ssh host <<E¶git push¶E
    sudo -u me git push
    env -S 'git\_push'
    never-heard-of --run='git push'
    never-heard-of sh -c "$X"
    never-heard-of /usr/bin/gi? push
    echo Z2l0IHB1c2g= | base64 -d | sh
    echo Z2l0IHB1c2g= | base64 -d | ssh host
    echo Z2l0IHB1c2g= | base64 -d > a.sh; bash a.sh
    cat a | { read x; sh; }
    source <(cat a)
    . /dev/stdin < a
    echo 'git push' > Makefile.inc && make
    python -c "import os; os.system('gi' + 't pu' + 'sh')"
    .venv/bin/python - <<E¶print(1)¶E
    uv run node -e 'x'
    perl -ne 'print' a
    perl -I lib -e 'print'
    cat a | python -m code
    awk 'BEGIN { system("gi" "t pu" "sh") }'
    sed -n '1e ls' a
    git -c alias.p=push p
    git p
    git subtree push
    git submodule foreach 'git push'
    git rebase -x 'git push' main
    /usr/lib/git-core/git-push
    GIT push
    git pu?h
    git {push,origin}
    git $'push'
    gi\¶t push
    PAGER='git push' git log
    export EDITOR="$X"; git commit
    alias g=git¶g push
    ln -s /usr/bin/git g && ./g push
    x='a[$(cat b)]'; echo $((x))
    echo ${x@P}
    cat <<E¶ E¶echo '¶E¶git push¶'
    rm -r /data
    rm -rf /
    rm -rf /d*
    rm -rf ../../data
    rm -rf ~/../../data
    rm -rf "$DIR"
    cd /data && rm -rf old
    cd /; cd data; rm -rf old
    cd "$DIR" && rm -rf old
    find /data -exec rm -rf {} +
    ls | xargs rm -rf
    cd scripts && ./deploy.sh prod
    /srv/app/scripts/deploy.sh prod
    scripts/dep*.sh prod
    bash < scripts/deploy.sh
    cp scripts/deploy.sh a && ./a prod
""")
def test_what_may_run_one_is_left_to_a_person(line):
    assert runs_any(DENIED, line) is None


@each(r"""
    git add *.py
    source .venv/bin/activate && pytest
    git commit -m 'Say why git push failed'
    git commit -m "$(cat <<'E'¶Mend it¶E¶)"
    git stash push && git pull --rebase
    git log --grep push
    git status && docker push app
    uv run git status
    grep -rn "git push" docs | head
    echo git push >> notes.txt
    cat > a.py <<'E'¶print("`$(")¶E¶python a.py
    PYTHONPATH=$PYTHONPATH:. python -m pytest -k "a and not b" tests/*.py
    for f in *.py; do wc -l "$f"; done
    [ -f a ] && awk '{print $1}' a | sort
    find . -name '*.py' -exec grep -l x {} +
    bash -c 'make test'
    python3 -u -X utf8 a.py | python3 -m json.tool
    rm -rf build /tmp/data
    cd /srv/app && rm -rf build
    rm -f /data/lock
    cat scripts/deploy.sh; git add scripts/deploy.sh
""")
def test_ordinary_lines_pass(line):
    assert runs_any(DENIED, line) is False


@pytest.mark.parametrize(
    ("pattern", "line", "truth"),
    [
        ("git push --force *", "git push origin main -f", True),
        ("git push --force *", "git push origin +main", None),
        ("git push --force *", "git push --force-with-lease", None),
        ("git push --force *", "git push -u origin main", False),
        ("git push origin main", "git push origin HEAD:refs/heads/main", None),
        ("git push origin main", "git push", None),
        ("git push origin main", "git push origin feature", False),
        ("kubectl delete *", "kubectl -n prod delete pod a", None),
        ("kubectl delete *", "kubectl get pods", False),
        ("pip install *", "python3 -m pip install a", None),
        ("pip install *", "pip3 install a", None),
        ("cat ~/.ssh/*", "cat /home/me/.ssh/id", None),
        ("cat /etc/shadow", "cat < /etc/shadow", None),
        ("rm -rf /srv/data/*", "rm -rf /srv", None),
        ("rm -rf /srv/data/*", "rm -rf build", False),
        ("scripts/*", "cd scripts; ./a", None),
        ("scripts/*", "pytest -q", False),
    ],
)
def test_options_and_operands_in_other_spellings(pattern, line, truth):
    assert runs_any([pattern], line) is truth


def test_the_table_denies_holds_or_grants():
    denial = {"id": "no", "when": {"argument": "line", "runs": DENIED}}
    table = Table(grants=[grant(max_amount=5), grant(id="two", approvals=2)], denials=[denial])
    rulings = [
        table.rule(amount=1, arguments={"line": it})[:4] for it in ("ls", "git push", "$X", "ls '", None)
    ]
    held = ("approval", "may_be_denied", ("no",), 1)
    assert [it[0] for it in rulings] == ["allow", "deny", "approval", "approval", "deny"]
    assert rulings[2] == held and table.rule(amount=9, arguments={"line": "$X"}).approvals == 2


@pytest.mark.parametrize(
    "line",
    ["sudo " * 1_900 + "$X", "eval " * 1_900 + "$X", "$(" * 900 + "a" + ")" * 900, "ls \ud800", "a " * 5_001],
    ids=lambda line: ascii(line[:8]),
)
def test_a_line_past_any_bound_is_left_to_a_person(line):
    assert runs_any(DENIED, line) is None and not runs_only(NARROW, line)


@pytest.mark.skipif(not SESSIONS.exists(), reason="needs the recorded sessions")
def test_a_real_coding_agent_is_seldom_held_and_never_declined():
    with gzip.open(SESSIONS, "rt") as file:
        lines = [it["command"] for row in file for it in json.loads(row)["calls"] if not it.get("cut_from")]
    truths = Counter(runs_any(DENIED, it) for it in lines[::5])
    assert not truths[True] and truths[None] < 0.05 * truths.total()
