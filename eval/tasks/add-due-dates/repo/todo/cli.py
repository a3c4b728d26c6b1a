import argparse

from . import commands, storage


def parser():
    top = argparse.ArgumentParser(prog="todo")
    sub = top.add_subparsers(required=True)
    add = sub.add_parser("add")
    add.add_argument("title")
    add.set_defaults(command=commands.add)
    done = sub.add_parser("done")
    done.add_argument("number", type=int)
    done.set_defaults(command=commands.done)
    show = sub.add_parser("list")
    show.set_defaults(command=commands.show)
    return top


def run(argv, path, today):
    """Run one command on the list in `path` and return its output. `today` is a date."""
    args = parser().parse_args(argv)
    items = storage.load(path)
    output = args.command(items, args, today)
    storage.save(path, items)
    return output
