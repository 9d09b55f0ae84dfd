"""Makes each list of file operations in a folder of its own, and prints all that it can see."""

import errno
import json
import os
import shutil
import sys
from pathlib import Path


def append(path, _):
    with open(path, "a") as file:
        file.write("+")


def update(path, _):
    with open(path, "r+") as file:
        file.write("u")


def exclusive(path, _):
    open(path, "x").close()


OPERATIONS = {
    "write": lambda a, b: Path(a).write_text(b),
    "append": append,
    "update": update,
    "exclusive": exclusive,
    "read": lambda a, _: Path(a).read_text(),
    "truncate": lambda a, _: os.truncate(a, 1),
    "chmod": lambda a, _: os.chmod(a, 0o750),
    "unlink": lambda a, _: os.unlink(a),
    "mkdir": lambda a, _: os.mkdir(a),
    "rmdir": lambda a, _: os.rmdir(a),
    "rmtree": lambda a, _: shutil.rmtree(a),
    "rename": os.rename,
    "symlink": lambda a, b: os.symlink(a.replace("..", ".").rstrip("/"), b),
    "list": lambda a, _: sorted(os.listdir(a)),
}


def seen(folder):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_symlink():
            yield entry.path, os.readlink(entry)
        elif entry.is_dir():
            yield entry.path, entry.stat().st_mode
            yield from seen(entry.path)
        else:
            yield entry.path, entry.stat().st_mode, Path(entry).read_text()


if __name__ == "__main__":
    for number, operations in enumerate(json.loads(sys.argv[1])):
        os.chdir(Path(sys.argv[2], str(number)))
        for name, first, second in operations:
            try:
                result = OPERATIONS[name](first, second)
            except OSError as error:
                # Where a rename is wrong in two ways, disks differ in which they name.
                result = name == "rename" or errno.errorcode.get(error.errno)
            print(number, name, first, second, result)
        print(*seen("."), sep="\n")
