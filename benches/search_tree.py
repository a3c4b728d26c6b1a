"""Generates a git tree that is shaped like a large monorepo. The same size gives the same tree."""

from __future__ import annotations

import math
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

FILES_PER_PACKAGE = 500
RARE = "QuorumLatchTimeout"
RARE_EVERY = 5_000  # files

_IGNORE = b"node_modules/\ntarget/\n/dist\n__pycache__/\n*.log\n*.py[cod]\n*.o\n!keep.log\n.env\n"
_SYLLABLES = ("re", "con", "ta", "ser", "in", "dex", "par", "lo", "cal", "ma", "ver", "ti", "us")
_ENDINGS = ("ts",) * 7 + ("py",) * 4 + ("rs",) * 3 + ("go", "test.ts", "md", "json", "yml", "png")
_LINES = (
    "import {{ {a} }} from './{b}';",
    "function {a}_{b}({c}, options) {{",
    "    const {a} = await {b}.{c}({n});",
    "    if ({a}.length > {n}) {{",
    "        return {a}({b}, '{c}');",
    "    // The {a} of a {b} is kept until the {c} ends.",
    "    for (const {a} of {b}) {c}.push({a});",
    "    }}",
    "}}",
    "",
)


class Tree:
    """Adds packages of source files to the repository at `root`."""

    def __init__(self, root: Path, env: dict[str, str], median_bytes: int) -> None:
        self.files = 0
        self._root, self._env, self._median_bytes = root, env, median_bytes
        self._random = random.Random(1)
        self._words = [
            "".join(self._random.choices(_SYLLABLES, k=self._random.randint(2, 4)))
            for _ in range(3_000)
        ]
        # Files are runs of lines from one long text, which is far quicker than making each anew.
        lines = [self._line() for _ in range(100_000)]
        self._text = b"".join(lines)
        self._line_starts = [0, *accumulate(map(len, lines))]

    def grow(self, files: int) -> None:
        """Commits and checks out more packages, until they hold `files` files."""
        packages = range(self.files // FILES_PER_PACKAGE, files // FILES_PER_PACKAGE)
        # One pack in place of a loose object for each file halves the disk space and the time.
        importer = ["git", "-c", "core.compression=0", "fast-import", "--quiet", "--depth=0"]
        with subprocess.Popen(
            importer, cwd=self._root, env=self._env, stdin=subprocess.PIPE, bufsize=1 << 20
        ) as git:
            assert git.stdin is not None
            git.stdin.write(
                b"commit refs/heads/main\ncommitter Bench <bench@example.invalid> 0 +0000\n"
                b"data 4\ngrow\nfrom refs/heads/main^0\n"
            )
            for path, content in self._tracked(packages):
                git.stdin.write(
                    b"M 644 inline %s\ndata %d\n%s\n" % (path.encode(), len(content), content)
                )
        if git.returncode:
            raise subprocess.CalledProcessError(git.returncode, importer)
        checkout = ["git", "-c", "checkout.workers=0", "reset", "-q", "--hard"]
        subprocess.run(checkout, cwd=self._root, env=self._env, check=True)
        for package in packages:
            self._add_ignored(package)
        time.sleep(0.2)  # a snapshot reads a file again if it changed in the 100 ms before

    def evict(self) -> None:
        """Drops the content of the packages, and nothing else, from the page cache."""

        def drop(group: Path) -> None:
            for _, _, names, folder in os.fwalk(group):
                for name in names:
                    file = os.open(name, os.O_RDONLY, dir_fd=folder)
                    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
                    os.close(file)

        subprocess.run(["sync", "--file-system", self._root], check=True)  # dirty pages would stay
        self._each_group(drop)

    def remove(self) -> None:
        self._each_group(lambda group: subprocess.run(["rm", "-rf", group], check=True))

    def _each_group(self, action: Callable[[Path], object]) -> None:
        """On several threads, since a large tree keeps one waiting for the disk."""
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(action, self._root.glob("packages/*")))

    def _line(self) -> bytes:
        a, b, c = self._random.choices(self._words, k=3)
        line = self._random.choice(_LINES).format(a=a, b=b, c=c, n=self._random.randrange(1000))
        return f"{line}\n".encode()

    def _tracked(self, packages: range) -> Iterator[tuple[str, bytes]]:
        choose = self._random.choice
        yield ".gitignore", _IGNORE
        for package in packages:
            top = _package_folder(package)
            yield f"{top}/.gitignore", b"/generated\n*.snap\n"
            self.files += 1
            folders = [f"{top}/src", f"{top}/tests"]
            for _ in range(40):
                folders.append(f"{choose(folders)}/{choose(self._words)}")
            for _ in range(FILES_PER_PACKAGE - 1):
                self.files += 1
                ending = choose(_ENDINGS)
                path = f"{choose(folders)}/{choose(self._words)}_{self.files}"
                if self.files % RARE_EVERY == 0:
                    yield f"{path}.ts", self._content() + f"throw new {RARE}();\n".encode()
                elif ending == "png":
                    yield f"{path}.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + self._content()
                else:
                    yield f"{path}.{ending}", self._content()

    def _content(self) -> bytes:
        size = self._random.lognormvariate(math.log(self._median_bytes), 1.1)
        lines = min(1 + int(size) // 32, 20_000)
        first = self._random.randrange(len(self._line_starts) - lines)
        body = self._text[self._line_starts[first] : self._line_starts[first + lines]]
        return b"// Module %d\n%s" % (self.files, body)

    def _add_ignored(self, package: int) -> None:
        """These hold the rare word, so a search that enters them gives a wrong result."""
        top = self._root / _package_folder(package)
        for name in ("node_modules/left/index.ts", "generated/api.ts", "build.log", "src/a.snap"):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"return {RARE};\n")


def _package_folder(package: int) -> str:
    return f"packages/group{package // 25}/package{package}"
