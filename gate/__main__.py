"""The `gate` command. A hook's call takes a short way, as the other commands take a second to import."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"] and "--help" not in arguments and not "".join(arguments[1:2]).isalpha():
        from gate.hook.events import main as hook

        sys.exit(hook(arguments[1:]))
    from gate.cli.main import main as command

    command()


if __name__ == "__main__":
    main()
